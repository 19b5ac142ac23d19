// AssemblyScript, compiled to WebAssembly at install. ../skip-gram.ts allocates its memory and calls it.
// A vector's size is a multiple of the 16-byte SIMD width, and every address is a byte offset.

/** The size of one vector in bytes. */
export let vectorBytes: usize = 0;
export let window: i32 = 0;
export let randomState: u32 = 1;
/** f32 matrices: the input embeddings, which are averaged into term vectors, and one output embedding per term. */
export let inputMatrix: usize = 0;
export let outputMatrix: usize = 0;
/** i32: the input rows of term t are `termRows[termRowOffsets[t]]` up to `termRows[termRowOffsets[t + 1]]`. */
export let termRows: usize = 0;
export let termRowOffsets: usize = 0;
/** f32 per term: the probability that subsampling keeps an occurrence. */
export let keepProbabilities: usize = 0;
/** i32: the unigram table for negative sampling, with `noiseMask` + 1 entries. */
export let noiseTable: usize = 0;
export let noiseMask: u32 = 0;
/** Buffers for one sentence: its terms after subsampling (i32), and their initial and updated vectors (f32). */
export let sentenceTerms: usize = 0;
export let initialVectors: usize = 0;
export let termVectors: usize = 0;

function loadInt(array: usize, index: i32): i32 {
  return load<i32>(array + ((index as usize) << 2));
}

function getRowAddress(matrix: usize, row: i32): usize {
  return matrix + (row as usize) * vectorBytes;
}

/** Advances the xorshift32 generator. */
function nextRandom(): u32 {
  randomState ^= randomState << 13;
  randomState ^= randomState >> 17;
  randomState ^= randomState << 5;
  return randomState;
}

/** Returns `sum` + `a` × `b`. */
function mulAdd(sum: v128, a: v128, b: v128): v128 {
  return f32x4.add(sum, f32x4.mul(a, b));
}

function addScaled(target: usize, source: usize, factor: f32): void {
  const factors = f32x4.splat(factor);
  for (let offset: usize = 0; offset < vectorBytes; offset += 16) {
    v128.store(target + offset, mulAdd(v128.load(target + offset), v128.load(source + offset), factors));
  }
}

/** Returns the horizontal sums of `a`, `b`, `c` and `d` as the four lanes of one vector. */
function sumLanes(a: v128, b: v128, c: v128, d: v128): v128 {
  const ab = f32x4.add(f32x4.shuffle(a, b, 0, 4, 1, 5), f32x4.shuffle(a, b, 2, 6, 3, 7));
  const cd = f32x4.add(f32x4.shuffle(c, d, 0, 4, 1, 5), f32x4.shuffle(c, d, 2, 6, 3, 7));
  return f32x4.add(f32x4.shuffle(ab, cd, 0, 1, 4, 5), f32x4.shuffle(ab, cd, 2, 3, 6, 7));
}

/** Approximates 1 / (1 + e⁻ˣ) to within 0.001, using e⁻ˣ ≈ (1 − x/256)²⁵⁶. */
function approximateSigmoid(x: v128): v128 {
  const one = f32x4.splat(1);
  let power = mulAdd(one, f32x4.pmax(f32x4.pmin(x, f32x4.splat(16)), f32x4.splat(-16)), f32x4.splat(-1 / 256.0));
  for (let squarings = 0; squarings < 8; squarings++) power = f32x4.mul(power, power);
  return f32x4.div(one, f32x4.add(one, power));
}

/** Applies a gradient step to four values of `target`, and returns `sum` plus the corresponding step for `context`. */
function updateTarget(sum: v128, target: usize, context: v128, error: v128): v128 {
  const values = v128.load(target);
  v128.store(target, mulAdd(values, context, error));
  return mulAdd(sum, values, error);
}

/** Trains the window around `center`. Its five negatives are sampled once, so all six targets stay in the L1 cache. */
function trainWindow(center: i32, length: i32, learningRate: f32): void {
  const bytes = vectorBytes;
  const target0 = getRowAddress(outputMatrix, loadInt(sentenceTerms, center));
  const target1 = getRowAddress(outputMatrix, loadInt(noiseTable, nextRandom() & noiseMask));
  const target2 = getRowAddress(outputMatrix, loadInt(noiseTable, nextRandom() & noiseMask));
  const target3 = getRowAddress(outputMatrix, loadInt(noiseTable, nextRandom() & noiseMask));
  const target4 = getRowAddress(outputMatrix, loadInt(noiseTable, nextRandom() & noiseMask));
  const target5 = getRowAddress(outputMatrix, loadInt(noiseTable, nextRandom() & noiseMask));
  // A negative that equals the center term gets a learning rate of 0.
  const firstRates = f32x4(
    learningRate,
    target1 === target0 ? 0 : learningRate,
    target2 === target0 ? 0 : learningRate,
    target3 === target0 ? 0 : learningRate,
  );
  const lastRates = f32x4(target4 === target0 ? 0 : learningRate, target5 === target0 ? 0 : learningRate, 0, 0);
  const radius = 1 + ((nextRandom() % window) as i32);

  for (let position = max(center - radius, 0); position <= min(center + radius, length - 1); position++) {
    if (position === center) continue;
    const context = getRowAddress(termVectors, position);
    let dot0 = f32x4.splat(0);
    let dot1 = dot0;
    let dot2 = dot0;
    let dot3 = dot0;
    let dot4 = dot0;
    let dot5 = dot0;
    for (let offset: usize = 0; offset < bytes; offset += 16) {
      const values = v128.load(context + offset);
      dot0 = mulAdd(dot0, values, v128.load(target0 + offset));
      dot1 = mulAdd(dot1, values, v128.load(target1 + offset));
      dot2 = mulAdd(dot2, values, v128.load(target2 + offset));
      dot3 = mulAdd(dot3, values, v128.load(target3 + offset));
      dot4 = mulAdd(dot4, values, v128.load(target4 + offset));
      dot5 = mulAdd(dot5, values, v128.load(target5 + offset));
    }
    const firstErrors = f32x4.mul(
      f32x4.sub(f32x4(1, 0, 0, 0), approximateSigmoid(sumLanes(dot0, dot1, dot2, dot3))),
      firstRates,
    );
    const lastErrors = f32x4.mul(f32x4.neg(approximateSigmoid(sumLanes(dot4, dot5, dot4, dot5))), lastRates);
    const error0 = f32x4.shuffle(firstErrors, firstErrors, 0, 0, 0, 0);
    const error1 = f32x4.shuffle(firstErrors, firstErrors, 1, 1, 1, 1);
    const error2 = f32x4.shuffle(firstErrors, firstErrors, 2, 2, 2, 2);
    const error3 = f32x4.shuffle(firstErrors, firstErrors, 3, 3, 3, 3);
    const error4 = f32x4.shuffle(lastErrors, lastErrors, 0, 0, 0, 0);
    const error5 = f32x4.shuffle(lastErrors, lastErrors, 1, 1, 1, 1);
    for (let offset: usize = 0; offset < bytes; offset += 16) {
      const values = v128.load(context + offset);
      let updated = updateTarget(values, target0 + offset, values, error0);
      updated = updateTarget(updated, target1 + offset, values, error1);
      updated = updateTarget(updated, target2 + offset, values, error2);
      updated = updateTarget(updated, target3 + offset, values, error3);
      updated = updateTarget(updated, target4 + offset, values, error4);
      v128.store(context + offset, updateTarget(updated, target5 + offset, values, error5));
    }
  }
}

/** Averages each term's input rows once per sentence, trains on the averages, then adds their change to those rows. */
function trainSentence(length: i32, learningRate: f32): void {
  memory.fill(termVectors, 0, (length as usize) * vectorBytes);
  for (let position = 0; position < length; position++) {
    const start = loadInt(termRowOffsets, loadInt(sentenceTerms, position));
    const end = loadInt(termRowOffsets, loadInt(sentenceTerms, position) + 1);
    for (let offset = start; offset < end; offset++) {
      addScaled(
        getRowAddress(termVectors, position),
        getRowAddress(inputMatrix, loadInt(termRows, offset)),
        1 / ((end - start) as f32),
      );
    }
  }
  memory.copy(initialVectors, termVectors, (length as usize) * vectorBytes);
  for (let center = 0; center < length; center++) trainWindow(center, length, learningRate);
  for (let position = 0; position < length; position++) {
    addScaled(getRowAddress(termVectors, position), getRowAddress(initialVectors, position), -1);
    const end = loadInt(termRowOffsets, loadInt(sentenceTerms, position) + 1);
    for (let offset = loadInt(termRowOffsets, loadInt(sentenceTerms, position)); offset < end; offset++) {
      addScaled(getRowAddress(inputMatrix, loadInt(termRows, offset)), getRowAddress(termVectors, position), 1);
    }
  }
}

/** Trains on the elements [`start`, `end`) of `text`: term ids (i32), with −1 after each sentence. */
export function train(text: usize, start: i32, end: i32, learningRate: f32): void {
  let length = 0;
  for (let index = start; index < end; index++) {
    const term = loadInt(text, index);
    if (term < 0) {
      if (length > 1) trainSentence(length, learningRate);
      length = 0;
    } else if ((nextRandom() as f32) / 4294967296 <= load<f32>(keepProbabilities + ((term as usize) << 2))) {
      store<i32>(sentenceTerms + ((length++ as usize) << 2), term);
    }
  }
}
