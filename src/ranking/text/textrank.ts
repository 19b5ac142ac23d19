const DAMPING = 0.85;
const ITERATION_COUNT = 20;
/** The maximum distance in a sentence between two terms that share an edge. */
const WINDOW_SIZE = 2;

/** Returns the top `limit` terms by TextRank (Mihalcea and Tarau, 2004): PageRank on the co-occurrence graph. */
export function extractKeywords<Term>(sentences: readonly (readonly Term[])[], limit: number): Term[] {
  const nodeIds = new Map<Term, number>();
  // Edge i connects the nodes at 2i and 2i + 1.
  const endpoints: number[] = [];
  for (const sentence of sentences) {
    const sentenceNodes = sentence.map((term) => nodeIds.getOrInsert(term, nodeIds.size));
    sentenceNodes.forEach((node, position) => {
      for (let previous = Math.max(position - WINDOW_SIZE, 0); previous < position; previous++) {
        if (sentenceNodes[previous] !== node) endpoints.push(sentenceNodes[previous]!, node);
      }
    });
  }

  const degree = new Float64Array(nodeIds.size);
  for (const node of endpoints) degree[node]!++;
  const rank = new Float64Array(nodeIds.size).fill(1);
  const rankPerEdge = new Float64Array(nodeIds.size);
  for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
    for (let node = 0; node < rank.length; node++) rankPerEdge[node] = (DAMPING * rank[node]!) / degree[node]!;
    rank.fill(1 - DAMPING);
    for (let offset = 0; offset < endpoints.length; offset += 2) {
      rank[endpoints[offset]!]! += rankPerEdge[endpoints[offset + 1]!]!;
      rank[endpoints[offset + 1]!]! += rankPerEdge[endpoints[offset]!]!;
    }
  }
  return [...nodeIds]
    .sort((a, b) => rank[b[1]]! - rank[a[1]]!)
    .slice(0, limit)
    .map(([term]) => term);
}
