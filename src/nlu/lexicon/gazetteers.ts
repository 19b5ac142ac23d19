import type { Site } from '../../domain/site.ts';

/** Popular tags that have no other meaning in this domain, so they are accepted without a lookup on a site. */
export const TAG_GAZETTEER: ReadonlySet<string> = new Set(
  `.net ajax algorithms android angular angularjs ansible apache asp.net assembly aws awk azure bash bootstrap c c# c++
  clojure cmake cobol css cuda dart delphi django docker dotnet drupal electron elasticsearch elixir emacs erlang excel
  f# fastapi firebase flask flutter fortran git github go golang gradle graphql groovy hadoop haskell helm hibernate
  html ios java javascript jenkins jquery js json julia k8s kafka keras kotlin kubernetes laravel latex linux lisp lua
  macos magento matlab matplotlib maven mongodb mysql next.js nginx nim node node.js nodejs numpy objective-c ocaml
  opencv opengl oracle pandas perl php postgres postgresql powershell prolog python pytorch qt r rails react reactjs
  redis regex ruby rust salesforce sass scala selenium sharepoint solidity spark spring sql sqlite svelte swift swiftui
  symfony tailwind tensorflow terraform tokio typescript ubuntu unity vba vim vue vue.js wasm webassembly webpack
  windows wordpress wpf xamarin xcode xml zig`.split(/\s+/),
);

/** Names that denote a site in any context. */
export const SITES_BY_PROPER_NAME: Readonly<Record<string, Site>> = {
  stackoverflow: 'stackoverflow',
  serverfault: 'serverfault',
  superuser: 'superuser',
  askubuntu: 'askubuntu',
  mathoverflow: 'mathoverflow.net',
  crossvalidated: 'stats',
  askdifferent: 'apple',
};

/**
 * Sites named after their subject, recognized only after a preposition. An unlisted site also needs the suffix
 * "stack exchange", because "on android" names a tag.
 */
export const SUBJECT_SITES: ReadonlySet<Site> = new Set(
  `physics math unix dba devops security stats tex codereview softwareengineering datascience ai cs cstheory gis electronics
  chemistry biology astronomy economics english gamedev crypto quantumcomputing networkengineering dsp scicomp quant ux
  webapps webmasters mathematica codegolf robotics engineering academia workplace diy cooking scifi sqa iot genai`.split(
    /\s+/,
  ),
);

export const SITES_BY_ALIAS: Readonly<Record<string, Site>> = {
  so: 'stackoverflow',
  mathematics: 'math',
  maths: 'math',
};
