import { encodeGraph } from './model-file.ts';
import { type Feeds, Session } from './session.ts';
import { createConstant, sortTopologically, type Tensor } from './tensor.ts';

const BETA1 = 0.9;
const BETA2 = 0.999;
const EPSILON = 1e-8;

/** Reverse-mode differentiation: extends the graph with the gradient of the scalar `loss` for each of `tensors`. */
export function buildGradients(loss: Tensor, tensors: readonly Tensor[]): Tensor[] {
  const gradients = new Map([[loss, createConstant(loss.shape.map(Number), [1])]]);
  for (const tensor of sortTopologically([loss]).reverse()) {
    const { source } = tensor;
    const gradient = gradients.get(tensor);
    if (!gradient || source.kind !== 'operator') continue;
    source.backward?.(gradient, tensor).forEach((inputGradient, index) => {
      const input = source.inputs[index]!;
      gradients.set(input, gradients.get(input)?.add(inputGradient) ?? inputGradient);
    });
  }
  return tensors.map((tensor) => {
    const gradient = gradients.get(tensor);
    if (!gradient) throw new Error(`The loss has no gradient for the tensor of shape [${tensor.shape.join(', ')}]`);
    return gradient;
  });
}

/** Updates one array of parameters in place. */
export interface Optimizer {
  /** Each parameter is also multiplied by `1 − learningRate × weightDecay`. */
  step(gradient: Float32Array, learningRate: number, weightDecay?: number): void;
}

/** Adam with decoupled weight decay (AdamW). */
export class Adam implements Optimizer {
  readonly #parameters: Float32Array;
  readonly #firstMoments: Float32Array;
  readonly #secondMoments: Float32Array;
  #stepCount = 0;

  constructor(parameters: Float32Array) {
    this.#parameters = parameters;
    this.#firstMoments = new Float32Array(parameters.length);
    this.#secondMoments = new Float32Array(parameters.length);
  }

  step(gradient: Float32Array, learningRate: number, weightDecay = 0): void {
    const parameters = this.#parameters;
    const firstMoments = this.#firstMoments;
    const secondMoments = this.#secondMoments;
    this.#stepCount++;
    const stepSize = (learningRate * Math.sqrt(1 - BETA2 ** this.#stepCount)) / (1 - BETA1 ** this.#stepCount);
    const decayFactor = 1 - learningRate * weightDecay;
    for (let index = 0; index < parameters.length; index++) {
      const derivative = gradient[index]!;
      const firstMoment = BETA1 * firstMoments[index]! + (1 - BETA1) * derivative;
      const secondMoment = BETA2 * secondMoments[index]! + (1 - BETA2) * derivative * derivative;
      firstMoments[index] = firstMoment;
      secondMoments[index] = secondMoment;
      parameters[index] =
        decayFactor * parameters[index]! - (stepSize * firstMoment) / (Math.sqrt(secondMoment) + EPSILON);
    }
  }
}

interface TrainerOptions<Input extends string> {
  /** Inputs whose gradients `step` returns, such as embedding rows that were gathered outside the graph. */
  inputs?: Record<Input, Tensor>;
  /** Called once for each parameter tensor. The default creates `Adam`. */
  createOptimizer?: (parameters: Float32Array) => Optimizer;
}

/** Runs a loss and its gradients as one ONNX graph, and updates every parameter that the loss depends on. */
export class Trainer<Input extends string = never> implements AsyncDisposable {
  readonly #session: Session;
  readonly #parameters: Feeds;
  readonly #optimizers: Map<string, Optimizer>;
  readonly #inputNames: readonly Input[];

  private constructor(
    session: Session,
    parameters: Feeds,
    optimizers: Map<string, Optimizer>,
    inputNames: readonly Input[],
  ) {
    this.#session = session;
    this.#parameters = parameters;
    this.#optimizers = optimizers;
    this.#inputNames = inputNames;
  }

  static async create<Input extends string = never>(
    loss: Tensor,
    { inputs, createOptimizer = (parameters) => new Adam(parameters) }: TrainerOptions<Input> = {},
  ): Promise<Trainer<Input>> {
    const variables: Record<string, Tensor> = { ...inputs };
    const parameters: Feeds = {};
    const optimizers = new Map<string, Optimizer>();
    for (const tensor of sortTopologically([loss])) {
      if (tensor.source.kind !== 'parameter') continue;
      const { name, values } = tensor.source;
      variables[name] = tensor;
      parameters[name] = values;
      optimizers.set(name, createOptimizer(values));
    }
    const gradients = buildGradients(loss, Object.values(variables));
    const outputs = Object.fromEntries(Object.keys(variables).map((name, index) => [`d_${name}`, gradients[index]!]));
    const session = await Session.create(encodeGraph({ loss, ...outputs }, { parametersAsInputs: true }));
    return new Trainer(session, parameters, optimizers, Object.keys(inputs ?? {}) as Input[]);
  }

  /** Updates the parameters on the batch in `feeds`. Returns the loss and the input gradients from before the update. */
  async step(
    feeds: Feeds,
    learningRate: number,
    weightDecay = 0,
  ): Promise<{ loss: number; gradients: Record<Input, Float32Array> }> {
    const outputs = await this.#session.run({ ...feeds, ...this.#parameters });
    const loss = outputs.loss![0]!;
    if (!Number.isFinite(loss)) throw new Error(`Training diverged: the loss is ${loss}`);
    for (const [name, optimizer] of this.#optimizers) optimizer.step(outputs[`d_${name}`]!, learningRate, weightDecay);
    const gradients = Object.fromEntries(this.#inputNames.map((name) => [name, outputs[`d_${name}`]!]));
    return { loss, gradients: gradients as Record<Input, Float32Array> };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#session[Symbol.asyncDispose]();
  }
}
