import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { encodeGraph, ModelFile } from '../../src/onnx/model-file.ts';
import { Session } from '../../src/onnx/session.ts';
import { createInput, createParameter, type Tensor } from '../../src/onnx/tensor.ts';
import { Trainer } from '../../src/onnx/training.ts';
import { Random } from '../../src/ranking/random.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { computeMaxGradientError } from '../support/gradients.ts';

describe('gradients agree with finite differences', () => {
  const cases: Record<string, (a: Tensor, b: Tensor) => Tensor> = {
    'add and sub, broadcast': (a, b) => a.add(b).mul(b.sub(a)),
    div: (a, b) => a.div(b.exp()),
    'square and log': (a, b) => a.square().add(b.exp()).log(),
    'tanh and sigmoid': (a, b) => a.tanh().mul(b.sigmoid()),
    'relu and softplus': (a, b) => a.relu().mul(b.softplus()),
    'softmax and logSoftmax': (a, b) => a.softmax().mul(a.mul(b).logSoftmax()),
    sum: (a, b) => a.sum(0, 2).mul(b.sum(-1)),
    'matMul by a matrix': (a, b) => a.matMul(b.transpose()),
    'matMul by a batch': (a, b) => b.matMul(a.transpose()),
    'fusedLinearRelu, in groups': (a, b) => b.reshape(3, 1, 4).fusedLinearRelu(a.reshape(3, 'more rows', 4), b.sum(1)),
    'pad, expandLike and reshapeLike': (a, b) =>
      b.slice(1, 0, 1).pad(1, 1, 2).expandLike(a).transpose().reshapeLike(a).mul(a),
    'reshape, slice and concat': (a, b) => a.reshape('more rows', 4).slice(1, 1, 3).sum(0).concat(1, b.reshape(1, 12)),
    'a log-sum-exp shifted by reduceMax': (a, b) => a.sub(a.reduceMax(1)).exp().sum(1).log().add(a.reduceMax(1)).mul(b),
  };

  test.each(Object.entries(cases))('%s', async (_, buildGraph) => {
    const random = new Random(1);
    const [a, b] = [createInput('a', ['rows', 3, 4]), createInput('b', [3, 4])];
    const sampleNonzeroValues = (count) => random.uniform(count, 1).map((value) => value + 0.05 * Math.sign(value));
    const feeds = { a: sampleNonzeroValues(24), b: sampleNonzeroValues(12) };
    expect(await computeMaxGradientError(buildGraph(a, b).tanh().sum(), [a, b], feeds)).toBeLessThan(2e-3);
  });
});

test('incompatible shapes throw when the graph is built', () => {
  expect(() => createInput('a', ['rows', 3]).add(createInput('b', [4]))).toThrow('[rows, 3] and [4]');
  expect(() => createInput('a', [2, 3]).matMul(createInput('b', [2, 3]))).toThrow('are incompatible');
});

test('the same graph trains on XOR and serves it', async () => {
  const random = new Random(1);
  const createWeights = (name, rows, columns) =>
    createParameter(name, [rows, columns], random.uniform(rows * columns, 1));
  const hidden = createInput('x', ['rows', 2])
    .matMul(createWeights('w1', 2, 8))
    .add(createWeights('b1', 1, 8))
    .tanh();
  const logit = hidden.matMul(createWeights('w2', 8, 1));
  const feeds = { x: Float32Array.of(0, 0, 0, 1, 1, 0, 1, 1), y: Float32Array.of(0, 1, 1, 0) };

  const trainer = await Trainer.create(
    logit
      .softplus()
      .sub(logit.mul(createInput('y', ['rows', 1])))
      .sum(),
  );
  for (let step = 0; step < 200; step++) await trainer.step(feeds, 0.1);
  const session = await Session.create(encodeGraph({ probability: logit.sigmoid() }));

  expect([...(await session.run(feeds)).probability]).toEqual([0, 1, 1, 0].map((label) => expect.closeTo(label, 1)));
  await expect(trainer.step({ ...feeds, y: feeds.y.with(0, Number.NaN) }, 0.1)).rejects.toThrow('diverged');
});

describe('ModelFile', () => {
  const schema = z.object({ format: z.literal(1) });
  const createScalingModel = (factor) => {
    const scaled = createInput('x', [1]).mul(createParameter('factor', [1], Float32Array.of(factor)));
    return ModelFile.create(encodeGraph({ scaled }), schema, { format: 1 });
  };
  const writeModelFile = async () => {
    const path = join(createTemporaryDirectory(), 'new', 'model.onnx');
    await createScalingModel(3).write(path);
    return path;
  };

  test('round-trips its graph, weights and version', async () => {
    const file = await ModelFile.read(await writeModelFile(), schema);
    const session = await Session.create(file.bytes);
    expect((await session.run({ x: Float32Array.of(2) })).scaled[0]).toBe(6);
    expect([...file.getWeights('factor')]).toEqual([3]);
    expect(file.version).toBe(createScalingModel(3).version);
    expect(file.version).not.toBe(createScalingModel(4).version);
  });

  test('applies a migration in memory, and only to the format that it accepts', async () => {
    const path = await writeModelFile();
    const storedBytes = readFileSync(path);
    const currentSchema = z.object({ format: z.literal(2) });
    const migration = {
      metadataSchema: schema.transform(() => ({ format: 2 })),
      tensorNames: { x: 'y', factor: 'gain' },
    };
    const file = await ModelFile.read(path, currentSchema, migration);
    const session = await Session.create(file.bytes);
    expect((await session.run({ y: Float32Array.of(2) })).scaled[0]).toBe(6);
    expect([...file.getWeights('gain')]).toEqual([3]);
    expect(readFileSync(path)).toEqual(storedBytes);

    await file.write(path);
    expect((await ModelFile.read(path, currentSchema, migration)).version).toBe(file.version);
    await expect(ModelFile.read(path, z.object({ format: z.literal(3) }), migration)).rejects.toThrow('format');
  });

  test('rejects a corrupted or truncated file', async () => {
    const path = await writeModelFile();
    const bytes = readFileSync(path);
    for (let index = 0; index < bytes.length; index += 7) {
      for (const corruptBytes of [bytes.with(index, bytes[index] ^ 1), bytes.subarray(0, index)]) {
        writeFileSync(path, corruptBytes);
        await expect(ModelFile.read(path, schema)).rejects.toThrow(`${path} is damaged`);
      }
    }
  });

  test('rejects another format, and non-finite weights', async () => {
    await expect(ModelFile.read(await writeModelFile(), z.object({ format: z.literal(2) }))).rejects.toThrow('format');
    expect(() => createScalingModel(Number.NaN)).toThrow('not finite');
  });
});
