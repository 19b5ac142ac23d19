import { encodeGraph } from '../../src/onnx/model-file.ts';
import { Session } from '../../src/onnx/session.ts';
import { buildGradients } from '../../src/onnx/training.ts';

/** Returns the maximum absolute error of the gradients against central differences, at up to 40 indices per tensor. */
export async function computeMaxGradientError(loss, tensors, feeds, step = 0.01) {
  const gradients = buildGradients(loss, tensors).map((gradient, index) => [`gradient${index}`, gradient]);
  const session = await Session.create(
    encodeGraph({ loss, ...Object.fromEntries(gradients) }, { parametersAsInputs: true }),
  );
  const analyticGradients = await session.run(feeds);
  let maxError = 0;
  for (const [index, { source }] of tensors.entries()) {
    const values = feeds[source.name];
    for (let offset = values.length - 1; offset >= 0; offset -= Math.ceil(values.length / 40)) {
      const value = values[offset];
      const computeLoss = async (perturbedValue) =>
        (await session.run({ ...feeds, [source.name]: values.with(offset, perturbedValue) })).loss[0];
      const numericGradient = ((await computeLoss(value + step)) - (await computeLoss(value - step))) / (2 * step);
      maxError = Math.max(maxError, Math.abs(numericGradient - analyticGradients[`gradient${index}`][offset]));
    }
  }
  return maxError;
}
