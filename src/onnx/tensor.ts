/** A static size, or the name of a symbolic size that is resolved at run time. */
type Dimension = number | string;
export type Shape = readonly Dimension[];

type Source =
  | { kind: 'input'; name: string; type: 'float32' | 'int32' }
  | { kind: 'parameter'; name: string; values: Float32Array }
  | { kind: 'constant'; values: Float32Array | BigInt64Array }
  | {
      kind: 'operator';
      type: string;
      inputs: readonly Tensor[];
      attributes: Record<string, number | readonly number[]>;
      /** Maps the result's gradient to the gradients of the leading `inputs`. Undefined stops the gradient. */
      backward: Backward | undefined;
    };

type Backward = (gradient: Tensor, result: Tensor) => Tensor[];
type Operand = Tensor | number;

/** A node of a computation graph. Each method adds an ONNX operator, checks shapes and records its derivative. */
export class Tensor {
  readonly shape: Shape;
  readonly source: Source;

  constructor(shape: Shape, source: Source) {
    this.shape = shape;
    this.source = source;
  }

  add(operand: Operand): Tensor {
    return this.#applyBinary('Add', operand, (gradient) => [gradient, gradient]);
  }

  sub(operand: Operand): Tensor {
    return this.#applyBinary('Sub', operand, (gradient) => [gradient, gradient.mul(-1)]);
  }

  mul(operand: Operand): Tensor {
    return this.#applyBinary('Mul', operand, (gradient) => [gradient.mul(operand), gradient.mul(this)]);
  }

  div(operand: Operand): Tensor {
    return this.#applyBinary('Div', operand, (gradient, result) => {
      const dividendGradient = gradient.div(operand);
      return [dividendGradient, dividendGradient.mul(result).mul(-1)];
    });
  }

  square(): Tensor {
    return createOperator('Mul', [this, this], this.shape, (gradient) => [gradient.mul(2).mul(this)]);
  }

  exp(): Tensor {
    return this.#applyUnary('Exp', (gradient, result) => [gradient.mul(result)]);
  }

  log(): Tensor {
    return this.#applyUnary('Log', (gradient) => [gradient.div(this)]);
  }

  tanh(): Tensor {
    return this.#applyUnary('Tanh', (gradient, result) => [gradient.sub(gradient.mul(result).mul(result))]);
  }

  relu(): Tensor {
    return this.#applyUnary('Relu', (gradient, result) => [gradient.mul(result.#isPositive())]);
  }

  sigmoid(): Tensor {
    return this.#applyUnary('Sigmoid', (gradient, result) => [gradient.mul(result.sub(result.mul(result)))]);
  }

  /** log(1 + eˣ). The logistic loss of a logit is `logit.softplus().sub(logit.mul(label))`. */
  softplus(): Tensor {
    return this.#applyUnary('Softplus', (gradient) => [gradient.mul(this.sigmoid())]);
  }

  /** Normalizes over the last axis. */
  softmax(): Tensor {
    return this.#applyUnary('Softmax', (gradient, result) => [result.mul(gradient.sub(gradient.mul(result).sum(-1)))]);
  }

  /** Normalizes over the last axis. */
  logSoftmax(): Tensor {
    return this.#applyUnary('LogSoftmax', (gradient, result) => [gradient.sub(result.exp().mul(gradient.sum(-1)))]);
  }

  /** Sums over `axes`, or over all axes if none is given. Reduced axes are kept with size 1. */
  sum(...axes: number[]): Tensor {
    return this.#applyReduction('ReduceSum', axes, (gradient) => [gradient.expandLike(this)]);
  }

  /** Broadcasts to the shape of `other`. */
  expandLike(other: Tensor): Tensor {
    return createOperator('Expand', [this, other.#getShapeTensor()], other.shape, (gradient) => [
      gradient.#sumToShape(this.shape),
    ]);
  }

  /** Returns the maximum along `axis`. It stops the gradient: the shift of a stable log-sum-exp needs none. */
  reduceMax(axis: number): Tensor {
    return this.#applyReduction('ReduceMax', [axis]);
  }

  /** Returns the elementwise maximum. It stops the gradient, like `reduceMax`. */
  maximum(other: Tensor): Tensor {
    return createOperator('Max', [this, other], broadcastShapes(this.shape, other.shape));
  }

  /** Multiplies the last two axes as matrices, and broadcasts the others. */
  matMul(other: Tensor): Tensor {
    if (this.shape.length < 2 || this.shape.at(-1) !== other.shape.at(-2))
      throw createShapeError(this.shape, other.shape);
    const batchShape = broadcastShapes(this.shape.slice(0, -2), other.shape.slice(0, -2));
    return createOperator(
      'MatMul',
      [this, other],
      [...batchShape, this.shape.at(-2)!, other.shape.at(-1)!],
      (gradient) => [
        gradient.matMul(other.transpose()).#sumToShape(this.shape),
        other.shape.length === 2
          ? this.#flattenToMatrix().transpose().matMul(gradient.#flattenToMatrix())
          : this.transpose().matMul(gradient).#sumToShape(other.shape),
      ],
    );
  }

  /**
   * Computes relu(this × rowsᵀ + bias) with shape [1, groups × m, n, 1], from `this` [groups, m, k], `rows`
   * [groups, n, k] and m values of `bias` per group.
   * It is encoded as a grouped convolution, which ONNX Runtime fuses with the bias and the ReLU.
   */
  fusedLinearRelu(rows: Tensor, bias: Tensor): Tensor {
    const [groupCount, unitCount, width] = this.shape as [number, Dimension, number];
    if (rows.shape[0] !== groupCount || rows.shape[2] !== width) throw createShapeError(this.shape, rows.shape);
    const [kernelCount, length] = [multiplyDimensions(groupCount, unitCount), rows.shape[1]!];
    const inputs = [rows.reshape(1, ...rows.shape), this.reshape(kernelCount, 1, 1, width), bias.reshape(kernelCount)];
    const backward: Backward = (gradient) => {
      const productGradient = gradient.reshape(groupCount, unitCount, length);
      const inputGradients = [
        productGradient.transpose().matMul(this),
        productGradient.matMul(rows),
        productGradient.sum(2),
      ];
      return inputGradients.map((inputGradient, index) => inputGradient.reshape(...inputs[index]!.shape));
    };
    return createOperator('Conv', inputs, [1, kernelCount, length, 1], backward, { group: groupCount }).relu();
  }

  /** Swaps the last two axes. */
  transpose(): Tensor {
    const swapLastTwoAxes = <Item>(items: readonly Item[]): Item[] => [
      ...items.slice(0, -2),
      items.at(-1)!,
      items.at(-2)!,
    ];
    const perm = swapLastTwoAxes([...this.shape.keys()]);
    return createOperator('Transpose', [this], swapLastTwoAxes(this.shape), (gradient) => [gradient.transpose()], {
      perm,
    });
  }

  /** At most one dimension of `shape` may be symbolic. */
  reshape(...shape: Shape): Tensor {
    const sizes = createInt64Constant(shape.map((size) => (typeof size === 'number' ? size : -1)));
    return createOperator('Reshape', [this, sizes], shape, (gradient) => [gradient.reshape(...this.shape)]);
  }

  /** Reshapes to the shape of `other`, which may have any number of symbolic dimensions. */
  reshapeLike(other: Tensor): Tensor {
    return createOperator('Reshape', [this, other.#getShapeTensor()], other.shape, (gradient) => [
      gradient.reshapeLike(this),
    ]);
  }

  /** Selects the indices [`start`, `end`) of `axis`, whose size must be static. */
  slice(axis: number, start: number, end: number): Tensor {
    const inputs = [this, createInt64Constant([start]), createInt64Constant([end]), createInt64Constant([axis])];
    return createOperator('Slice', inputs, this.shape.with(axis, end - start), (gradient) => [
      gradient.pad(axis, start, Number(this.shape.at(axis)) - end),
    ]);
  }

  /** Adds `before` and `after` zeros to the ends of `axis`, whose size must be static. */
  pad(axis: number, before: number, after: number): Tensor {
    const end = before + Number(this.shape.at(axis));
    const inputs = [this, createInt64Constant([before, after]), createConstant([], [0]), createInt64Constant([axis])];
    return createOperator('Pad', inputs, this.shape.with(axis, end + after), (gradient) => [
      gradient.slice(axis, before, end),
    ]);
  }

  /** Concatenates along `axis`, whose size must be static. */
  concat(axis: number, other: Tensor): Tensor {
    const splitIndex = Number(this.shape.at(axis));
    const size = splitIndex + Number(other.shape.at(axis));
    const backward: Backward = (gradient) => [
      gradient.slice(axis, 0, splitIndex),
      gradient.slice(axis, splitIndex, size),
    ];
    return createOperator('Concat', [this, other], this.shape.with(axis, size), backward, { axis });
  }

  /** Selects the rows at `indices`, with no gradient. Training gathers outside the graph, to keep gradients sparse. */
  gather(indices: Tensor): Tensor {
    return createOperator('Gather', [this, indices], [...indices.shape, ...this.shape.slice(1)]);
  }

  /** Returns the run-time shape as a tensor. */
  #getShapeTensor(): Tensor {
    return createOperator('Shape', [this], [this.shape.length]);
  }

  #applyUnary(type: string, backward?: Backward): Tensor {
    return createOperator(type, [this], this.shape, backward);
  }

  /** Returns 1 for positive values and 0 for others. It is several times as fast as the `Sign` operator. */
  #isPositive(): Tensor {
    return createOperator('Clip', [this, createConstant([], [0]), createConstant([], [1])], this.shape).#applyUnary(
      'Ceil',
    );
  }

  #applyBinary(type: string, operand: Operand, backward: Backward): Tensor {
    const inputs = [this, typeof operand === 'number' ? createConstant([], [operand]) : operand];
    return createOperator(type, inputs, broadcastShapes(this.shape, inputs[1]!.shape), (gradient, result) =>
      backward(gradient, result).map((inputGradient, index) => inputGradient.#sumToShape(inputs[index]!.shape)),
    );
  }

  #applyReduction(type: string, axes: number[], backward?: Backward): Tensor {
    const reducedAxes = axes.length > 0 ? axes : [...this.shape.keys()];
    const shape = reducedAxes.reduce((sizes, axis) => sizes.with(axis, 1), this.shape);
    return createOperator(type, [this, createInt64Constant(reducedAxes)], shape, backward);
  }

  /** Sums over the axes that broadcasting from `shape` added or expanded. */
  #sumToShape(shape: Shape): Tensor {
    const addedAxisCount = this.shape.length - shape.length;
    const axes = [...this.shape.keys()].filter((axis) => this.shape[axis] !== (shape[axis - addedAxisCount] ?? 1));
    const summed = axes.length > 0 ? this.sum(...axes) : this;
    return addedAxisCount > 0 ? summed.reshape(...shape) : summed;
  }

  #flattenToMatrix(): Tensor {
    if (this.shape.length === 2) return this;
    return createOperator(
      'Flatten',
      [this],
      [this.shape.slice(0, -1).reduce(multiplyDimensions), this.shape.at(-1)!],
      undefined,
      {
        axis: -1,
      },
    );
  }
}

/** Declares a graph input, which each run feeds under `name`. */
export function createInput(name: string, shape: Shape, type: 'float32' | 'int32' = 'float32'): Tensor {
  return new Tensor(shape, { kind: 'input', name, type });
}

/** Declares trainable weights. Training updates `values` in place, and a model file stores them under `name`. */
export function createParameter(name: string, shape: readonly number[], values: Float32Array): Tensor {
  if (shape.reduce((count, size) => count * size, 1) !== values.length) throw createShapeError(shape, [values.length]);
  return new Tensor(shape, { kind: 'parameter', name, values });
}

export function createConstant(shape: readonly number[], values: ArrayLike<number>): Tensor {
  return new Tensor(shape, { kind: 'constant', values: Float32Array.from(values) });
}

export function multiplyDimensions(first: Dimension, second: Dimension): Dimension {
  return typeof first === 'number' && typeof second === 'number' ? first * second : `${first}×${second}`;
}

/** Returns `outputs` and every tensor that they depend on, each after its inputs. */
export function sortTopologically(outputs: readonly Tensor[]): Tensor[] {
  const visited = new Set<Tensor>();
  const visitTensor = (tensor: Tensor): void => {
    if (visited.has(tensor)) return;
    if (tensor.source.kind === 'operator') tensor.source.inputs.forEach(visitTensor);
    visited.add(tensor);
  };
  outputs.forEach(visitTensor);
  return [...visited];
}

function createInt64Constant(values: readonly number[]): Tensor {
  return new Tensor([values.length], { kind: 'constant', values: BigInt64Array.from(values, BigInt) });
}

function createOperator(type: string, inputs: Tensor[], shape: Shape, backward?: Backward, attributes = {}): Tensor {
  return new Tensor(shape, { kind: 'operator', type, inputs, attributes, backward });
}

function broadcastShapes(first: Shape, second: Shape): Shape {
  const rank = Math.max(first.length, second.length);
  return Array.from({ length: rank }, (_, axis) => {
    const [left, right] = [first.at(axis - rank) ?? 1, second.at(axis - rank) ?? 1];
    if (left !== right && left !== 1 && right !== 1) throw createShapeError(first, second);
    return left === 1 ? right : left;
  });
}

function createShapeError(first: Shape, second: Shape): Error {
  return new Error(`Shapes [${first.join(', ')}] and [${second.join(', ')}] are incompatible`);
}
