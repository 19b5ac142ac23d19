import type { InferenceSession, Tensor as RuntimeTensor } from 'onnxruntime-node';
import { loadRuntime, type Runtime } from './runtime.ts';
import type { Shape } from './tensor.ts';

/** Flat, row-major values by input name. Symbolic dimensions are inferred from the array lengths. */
export type Feeds = Record<string, Float32Array | Int32Array>;

/** An ONNX Runtime inference session. It uses one thread, which makes results deterministic. */
export class Session<Output extends string = string> implements AsyncDisposable {
  readonly #runtime: Runtime;
  readonly #session: InferenceSession;
  /** Sorted by number of symbolic dimensions, so that each input leaves at most one to infer. */
  readonly #inputs: { name: string; shape: Shape }[];

  private constructor(runtime: Runtime, session: InferenceSession) {
    this.#runtime = runtime;
    this.#session = session;
    const countSymbolicDimensions = (shape: Shape): number => shape.filter((size) => typeof size === 'string').length;
    this.#inputs = session.inputMetadata
      .map((input) => ({ name: input.name, shape: input.isTensor ? input.shape : [] }))
      .sort((first, second) => countSymbolicDimensions(first.shape) - countSymbolicDimensions(second.shape));
  }

  static async create<Output extends string>(model: Uint8Array): Promise<Session<Output>> {
    const runtime = await loadRuntime();
    const options = { intraOpNumThreads: 1, interOpNumThreads: 1, logSeverityLevel: 4 } as const;
    return new Session(runtime, await runtime.InferenceSession.create(model, options));
  }

  async run(feeds: Feeds): Promise<Record<Output, Float32Array>> {
    const symbolicSizes = new Map<string, number>();
    const tensors: Record<string, RuntimeTensor> = {};
    for (const { name, shape } of this.#inputs) {
      const values = feeds[name];
      if (!values) throw new Error(`feeds has no values for the model input "${name}"`);
      tensors[name] = new this.#runtime.Tensor(
        values as Float32Array,
        resolveShape(shape, values.length, symbolicSizes),
      );
    }
    const outputs = Object.entries(await this.#session.run(tensors));
    return Object.fromEntries(outputs.map(([name, { data }]) => [name, data])) as Record<Output, Float32Array>;
  }

  /** Releases the native memory, which is otherwise held until garbage collection. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#session.release();
  }
}

/** Replaces symbolic dimensions with their `symbolicSizes`. One missing size is inferred from `elementCount`, and added. */
function resolveShape(shape: Shape, elementCount: number, symbolicSizes: Map<string, number>): number[] {
  const sizes = shape.map((size) => (typeof size === 'number' ? size : symbolicSizes.get(size)));
  const inferredSize = elementCount / sizes.reduce<number>((product, size) => product * (size ?? 1), 1);
  return sizes.map((size, axis) => size ?? symbolicSizes.getOrInsert(String(shape[axis]), inferredSize));
}
