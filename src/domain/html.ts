import { Parser } from 'htmlparser2';

const INLINE_ELEMENTS = new Set(['a', 'b', 'code', 'em', 'i', 'kbd', 's', 'span', 'strong', 'sub', 'sup']);

/** Converts `html` to single-line plain text. `codeBlocks: false` omits the content of `<pre>` elements. */
export function htmlToText(html: string, { codeBlocks = true }: { codeBlocks?: boolean } = {}): string {
  let text = '';
  let preDepth = 0;
  const handleTag = (name: string, depthChange: number): void => {
    if (name === 'pre') preDepth += depthChange;
    if (!INLINE_ELEMENTS.has(name)) text += ' ';
  };
  new Parser({
    onopentagname: (name) => handleTag(name, 1),
    onclosetag: (name) => handleTag(name, -1),
    ontext: (textNode) => {
      if (codeBlocks || preDepth === 0) text += textNode;
    },
  }).end(html);
  return text.replace(/\s+/g, ' ').trim();
}
