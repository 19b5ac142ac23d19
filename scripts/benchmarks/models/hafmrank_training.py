"""The HaFMRank training baseline: the same stages, loss and optimizers, with sparse updates through `index_add_`."""

import json
import math
import time

import numpy as np
import torch
from hafmrank import (
    EMBEDDING_SIZE,
    FEATURE_COUNT,
    TAG_COUNT,
    WEIGHT_SHAPES,
    compute_linear_term,
    read_tensor,
    score_factored,
)
from scipy.sparse import csr_array

WORD_COUNT = FEATURE_COUNT - TAG_COUNT
UNIFORM_ATTENTION = torch.tensor([1 / TAG_COUNT] * TAG_COUNT + [1 / WORD_COUNT] * WORD_COUNT)[:, None]


def score_without_attention(weights, questions, experts):
    embeddings = questions[..., :EMBEDDING_SIZE] * UNIFORM_ATTENTION
    embedding_sum = embeddings.sum(1)
    question_term = (embedding_sum.square().sum(1) - embeddings.square().sum((1, 2))) / 2
    expert_term = embedding_sum @ experts[:, :EMBEDDING_SIZE].T
    return compute_linear_term(weights, questions, experts) + question_term[:, None] + expert_term


class EmbeddingTable:
    """An embedding table trained with row-wise AdaGrad."""

    def __init__(self, path, learning_rate, initial_accumulator):
        self.values = read_tensor(path, -1, EMBEDDING_SIZE + 1)
        self.learning_rate = learning_rate
        self.accumulators = torch.full((len(self.values),), initial_accumulator)

    def gather_rows(self, ids):
        self.batch_ids = ids
        self.batch_rows = self.values.index_select(0, ids).requires_grad_()
        return self.batch_rows

    @torch.no_grad()
    def apply_gradients(self, learning_rate_scale):
        """Updates the rows of the last `gather_rows` call."""
        gradients = self.batch_rows.grad
        self.accumulators.index_add_(0, self.batch_ids, gradients.square().sum(1))
        step_sizes = -learning_rate_scale * self.learning_rate * self.accumulators[self.batch_ids].rsqrt()
        self.values.index_add_(0, self.batch_ids, gradients.add_(self.batch_rows, alpha=0.02).mul_(step_sizes[:, None]))


torch.manual_seed(1)
feature_table = EmbeddingTable("features", learning_rate=0.2, initial_accumulator=3.0)
user_table = EmbeddingTable("users", learning_rate=3, initial_accumulator=0.1)
questions = read_tensor("questions", -1, FEATURE_COUNT, dtype=np.int32).long()
recency_weights = read_tensor("recency", -1)
question_indices, user_indices = read_tensor("answers", -1, 2, dtype=np.int32).numpy().T
user_weights = (np.bincount(user_indices) / 10) ** -0.25
answer_matrix = csr_array(
    (user_weights[user_indices].astype(np.float32), (question_indices, user_indices)),
    shape=(len(questions), len(user_table.values)),
)
weights = {
    name: (torch.rand(shape) * 2 - 1 if "W" in name else torch.zeros(shape)).requires_grad_()
    for name, shape in WEIGHT_SHAPES.items()
}
optimizer = torch.optim.Adam(weights.values(), fused=True)

start_time = time.process_time()
for model, batch_size, epochs, max_samples, learning_rate_scale in (
    (score_without_attention, 128, 3, 600_000, 1),
    (score_factored, 32, 0.5, 30_000, 0.3),
):
    step_count = math.ceil(min(epochs * len(questions), max_samples) / batch_size)
    batches = torch.multinomial(recency_weights, step_count * batch_size, replacement=True).view(step_count, batch_size)
    for step, batch in enumerate(batches):
        batch_answers = answer_matrix[batch.numpy()]
        user_ids, columns = np.unique(batch_answers.indices, return_inverse=True)
        targets = np.zeros((batch_size, len(user_ids)), np.float32)
        targets[np.repeat(np.arange(batch_size), np.diff(batch_answers.indptr)), columns] = batch_answers.data
        feature_rows = feature_table.gather_rows(questions[batch].flatten()).view(batch_size, FEATURE_COUNT, -1)
        scores = model(weights, feature_rows, user_table.gather_rows(torch.from_numpy(user_ids).long()))
        optimizer.zero_grad()
        (-(scores.log_softmax(0) * torch.from_numpy(targets)).sum()).backward()
        decay_factor = 1 - step / step_count
        optimizer.param_groups[0]["lr"] = 0.0003 * decay_factor
        optimizer.step()
        feature_table.apply_gradients(learning_rate_scale * decay_factor)
        user_table.apply_gradients(learning_rate_scale * decay_factor)
print(json.dumps({"training": time.process_time() - start_time}))

mean_user_embedding = user_table.values.mean(0)[:EMBEDDING_SIZE]
for name, tensor in {**weights, "features": feature_table.values, "meanUserEmbedding": mean_user_embedding}.items():
    tensor.detach().numpy().tofile(f"out-{name}")
