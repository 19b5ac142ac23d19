import { createHash } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import {
  AttributeProto_AttributeType as AttributeType,
  TensorProto_DataType as DataType,
  type ModelProto,
  ModelProtoSchema,
  type NodeProtoSchema,
  type TensorProtoSchema,
  type ValueInfoProtoSchema,
} from 'onnx-buf';
import type { ZodType } from 'zod';
import { UserError } from '../core/errors.ts';
import { type Shape, sortTopologically, type Tensor } from './tensor.ts';

const METADATA_KEY = 'stackowl';
const TRAILER_LENGTH = encodeChecksumTrailer(new Uint8Array()).length;

type Node = MessageInitShape<typeof NodeProtoSchema>;
type Initializer = MessageInitShape<typeof TensorProtoSchema>;
type ValueInfo = MessageInitShape<typeof ValueInfoProtoSchema>;

interface EncodeOptions {
  /** Declares the parameters as graph inputs instead of initializers, for training. */
  parametersAsInputs?: boolean;
  /** Parameters to store although no output depends on them. */
  extraParameters?: readonly Tensor[];
}

/** Converts files of an earlier format to the current one. */
export interface ModelMigration {
  /** Accepts only metadata of the earlier format, and transforms it. The result is validated like a current file. */
  metadataSchema: ZodType;
  /** Maps earlier input and initializer names to current ones. */
  tensorNames: Readonly<Record<string, string>>;
}

/** Serializes the graph that computes `outputs` as an ONNX model. */
export function encodeGraph(outputs: Record<string, Tensor>, options: EncodeOptions = {}): Uint8Array {
  const names = new Map<Tensor, string>();
  const node: Node[] = [];
  const initializer: Initializer[] = [];
  const input: ValueInfo[] = [];

  for (const tensor of sortTopologically([...Object.values(outputs), ...(options.extraParameters ?? [])])) {
    const { source, shape } = tensor;
    const name = 'name' in source ? source.name : `t${names.size}`;
    names.set(tensor, name);
    if (source.kind === 'operator') {
      node.push({
        opType: source.type,
        input: source.inputs.map((operand) => names.get(operand)!),
        output: [name],
        attribute: Object.entries(source.attributes).map(([key, value]) =>
          typeof value === 'number'
            ? { name: key, type: AttributeType.INT, i: BigInt(value) }
            : { name: key, type: AttributeType.INTS, ints: value.map(BigInt) },
        ),
      });
    } else if (source.kind === 'input') {
      input.push(buildValueInfo(name, shape, source.type === 'int32' ? DataType.INT32 : DataType.FLOAT));
    } else if (source.kind === 'parameter' && options.parametersAsInputs) {
      input.push(buildValueInfo(name, shape, DataType.FLOAT));
    } else {
      const { values } = source;
      initializer.push({
        name,
        dims: shape.map(BigInt),
        dataType: values instanceof Float32Array ? DataType.FLOAT : DataType.INT64,
        rawData: new Uint8Array(values.buffer as ArrayBuffer, values.byteOffset, values.byteLength),
      });
    }
  }
  const output = Object.entries(outputs).map(([name, tensor]) => {
    node.push({ opType: 'Identity', input: [names.get(tensor)!], output: [name] });
    return buildValueInfo(name, tensor.shape, DataType.FLOAT);
  });

  return encodeModel({
    irVersion: 9n,
    opsetImport: [{ version: 18n }],
    producerName: 'stackowl',
    graph: { name: 'network', node, initializer, input, output },
  });
}

/** One ONNX file: the serving graph, its weights, JSON metadata and a checksum trailer. */
export class ModelFile<Metadata> {
  /** A hash of the file's content. */
  readonly version: string;
  readonly bytes: Uint8Array;
  readonly metadata: Metadata;
  readonly #weights: Map<string, Float32Array>;

  private constructor(bytes: Uint8Array, metadata: Metadata, weights: Map<string, Float32Array>) {
    this.bytes = bytes;
    this.metadata = metadata;
    this.#weights = weights;
    this.version = computeChecksum(bytes.subarray(-TRAILER_LENGTH)).slice(0, 12);
  }

  /** Wraps `graph`, a result of `encodeGraph`. `schema` needs a literal `format` that versions the file format. */
  static create<Metadata>(graph: Uint8Array, schema: ZodType<Metadata>, metadata: Metadata): ModelFile<Metadata> {
    return ModelFile.#parse(appendMetadata(graph, metadata), schema, 'The new model');
  }

  /**
   * Throws `UserError` if the file is corrupt, or its metadata matches neither `schema` nor `migration`.
   * A migration is applied in memory, and leaves the file unchanged.
   */
  static async read<Metadata>(
    path: string,
    schema: ZodType<Metadata>,
    migration?: ModelMigration,
  ): Promise<ModelFile<Metadata>> {
    return ModelFile.#parse(await readFile(path), schema, path, migration);
  }

  static #parse<Metadata>(
    bytes: Buffer,
    schema: ZodType<Metadata>,
    displayName: string,
    migration?: ModelMigration,
  ): ModelFile<Metadata> {
    if (!bytes.subarray(-TRAILER_LENGTH).equals(encodeChecksumTrailer(bytes.subarray(0, -TRAILER_LENGTH)))) {
      throw new UserError(`${displayName} is damaged: its checksum does not match.`);
    }
    const model = fromBinary(ModelProtoSchema, bytes);
    const storedMetadata: unknown = JSON.parse(model.metadataProps.find(({ key }) => key === METADATA_KEY)!.value);
    const migrated = migration?.metadataSchema.safeParse(storedMetadata);
    if (migration && migrated?.success) {
      renameTensors(model, migration.tensorNames);
      const graph = encodeModel({ ...model, metadataProps: [] });
      return ModelFile.#parse(appendMetadata(graph, migrated.data), schema, displayName);
    }
    const metadata = schema.safeParse(storedMetadata);
    if (!metadata.success)
      throw new UserError(`${displayName} is in a format that this version of stackowl cannot use.`);
    const floatTensors = model.graph!.initializer.filter(({ dataType }) => dataType === DataType.FLOAT);
    // `rawData` is copied because a Float32Array needs four-byte alignment.
    const weights = new Map(
      floatTensors.map(({ name, rawData }) => [name, new Float32Array(new Uint8Array(rawData).buffer)]),
    );
    if (!weights.values().every((values) => values.every(Number.isFinite))) {
      throw new UserError(`${displayName} has weights that are not finite numbers.`);
    }
    return new ModelFile(bytes, metadata.data, weights);
  }

  /** Returns the values of the parameter `name`. The array is shared between callers, and must not be modified. */
  getWeights(name: string): Float32Array {
    const weights = this.#weights.get(name);
    if (!weights) throw new Error(`The model has no weights named "${name}"`);
    return weights;
  }

  /** Replaces `path` atomically. */
  async write(path: string): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(`${path}.partial`, this.bytes);
    await rename(`${path}.partial`, path);
  }
}

function buildValueInfo(name: string, shape: Shape, elemType: DataType): ValueInfo {
  const dim = shape.map((size) => ({
    value:
      typeof size === 'number'
        ? { case: 'dimValue' as const, value: BigInt(size) }
        : { case: 'dimParam' as const, value: size },
  }));
  return { name, type: { value: { case: 'tensorType', value: { elemType, shape: { dim } } } } };
}

function renameTensors({ graph }: ModelProto, newNames: Readonly<Record<string, string>>): void {
  const getNewName = (name: string): string => newNames[name] ?? name;
  for (const tensor of [...graph!.input, ...graph!.initializer]) tensor.name = getNewName(tensor.name);
  for (const node of graph!.node) node.input = node.input.map(getNewName);
}

function encodeModel(model: MessageInitShape<typeof ModelProtoSchema>): Uint8Array {
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, model));
}

/** Appends `metadata` and the checksum trailer. Concatenated protobuf messages decode as one merged message. */
function appendMetadata(graph: Uint8Array, metadata: unknown): Buffer {
  const body = Buffer.concat([
    graph,
    encodeModel({ metadataProps: [{ key: METADATA_KEY, value: JSON.stringify(metadata) }] }),
  ]);
  return Buffer.concat([body, encodeChecksumTrailer(body)]);
}

function encodeChecksumTrailer(body: Uint8Array): Uint8Array {
  return encodeModel({ metadataProps: [{ key: 'sha256', value: computeChecksum(body) }] });
}

function computeChecksum(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex');
}
