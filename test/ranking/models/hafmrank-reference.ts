const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const softmax = (logits) => logits.map((logit) => 1 / sum(logits.map((other) => Math.exp(other - logit))));
const HIDDEN_UNITS = [...Array(20).keys()];

/**
 * A reference implementation of equations 4 to 10 of the HaFMRank paper, which loops over all pairs in double precision.
 * A row is a feature's 100 embedding values and then its linear weight. `getWeights` returns a parameter by name.
 */
export function computeReferenceScore(getWeights, { withinField, interactionAttention, gain }, { user, tags, words }) {
  const getEmbedding = (row) => [...row.slice(0, 100)];
  const applyAttention = (field, rows) => {
    const vectors = rows.map(getEmbedding);
    const [w1, w2, b, h] = ['W1', 'W2', 'B', 'H'].map((name) => getWeights(field + name));
    const projectVector = (matrix, v, unit) => sum(v.map((value, index) => value * matrix[index * 20 + unit]));
    const computeAttention = (vi, vj) =>
      sum(
        HIDDEN_UNITS.map(
          (unit) => h[unit] * Math.tanh(projectVector(w1, vi, unit) + projectVector(w2, vj, unit) + b[unit]),
        ),
      );
    const logits = vectors.map((vi) =>
      withinField === 'uniform' ? 0 : sum(vectors.map((vj) => computeAttention(vi, vj))) / vectors.length,
    );
    const alphas = withinField === 'none' ? vectors.map(() => 1) : softmax(logits);
    return vectors.map((v, index) => v.map((value) => alphas[index] * value));
  };

  const embeddings = [getEmbedding(user), ...applyAttention('tag', tags), ...applyAttention('word', words)];
  const pairs = embeddings.flatMap((vi, i) =>
    embeddings.slice(i + 1).map((vj) => vi.map((value, index) => value * vj[index])),
  );
  const [w, b, h] = ['pairW', 'pairB', 'pairH'].map((name) => getWeights(name));
  const logits = pairs.map((z) =>
    sum(HIDDEN_UNITS.map((unit) => h[unit] * Math.max(dot(z, w.subarray(unit * 100)) + b[unit], 0))),
  );
  const pairWeights = interactionAttention
    ? softmax(logits).map((probability) => gain * probability)
    : pairs.map(() => 1);
  return (
    getWeights('bias')[0] + sum([user, ...tags, ...words].map((row) => row[100])) + dot(pairWeights, pairs.map(sum))
  );
}
