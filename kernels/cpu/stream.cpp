#include "cpu/stream.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hubwarp::cpu {

Stream::Stream(const int64_t* indptr, const int32_t* indices, int64_t num_nodes,
               const int32_t* train, int64_t num_train, int parts, int hops, int budget,
               int threads)
    : parts_(parts),
      sketches_(num_train),
      reach_(num_train),
      holders_(num_nodes * parts),
      sizes_(parts) {
#pragma omp parallel num_threads(threads)
  {
    std::vector<bool> seen(num_nodes);
    std::vector<int32_t> sketch;
#pragma omp for schedule(dynamic, 64)
    for (int64_t t = 0; t < num_train; ++t) {
      sketch.assign(1, train[t]);
      seen[train[t]] = true;
      double reach = 1, each = 1;
      for (size_t first = 0, hop = 0; hop < size_t(hops) && first < sketch.size(); ++hop) {
        const size_t last = sketch.size();
        int64_t edges = 0;
        for (size_t i = first; i < last; ++i) edges += indptr[sketch[i] + 1] - indptr[sketch[i]];
        const double share = edges > budget ? double(budget) / edges : 1;
        const int64_t below = std::ceil(share * num_nodes);
        for (size_t i = first; i < last; ++i) {
          if (i + 8 < last) __builtin_prefetch(indices + indptr[sketch[i + 8]]);
          const int64_t end = indptr[sketch[i] + 1];
          for (int64_t e = indptr[sketch[i]]; e < end && indices[e] < below; ++e) {
            if (!seen[indices[e]]) sketch.push_back(indices[e]);
            seen[indices[e]] = true;
          }
        }
        each /= share;
        reach += each * (sketch.size() - last);
        first = last;
      }
      for (const int32_t v : sketch) seen[v] = false;
      sketches_[t] = sketch;
      reach_[t] = std::min<double>(reach, num_nodes);
    }
  }
  mean_cost_ = std::accumulate(reach_.begin(), reach_.end(), 0.0) / std::max<int64_t>(num_train, 1);
}

void Stream::cost_of(int64_t t, int owner, float* cost) const {
  const std::vector<int32_t>& sketch = sketches_[t];
  std::fill_n(cost, parts_, 0.f);
  for (size_t j = 0; j < sketch.size(); ++j) {
    if (j + 12 < sketch.size()) __builtin_prefetch(&holders_[int64_t{sketch[j + 12]} * parts_]);
    const float* holders = &holders_[int64_t{sketch[j]} * parts_];
#pragma omp simd
    for (int i = 0; i < parts_; ++i) cost[i] += 1 / (holders[i] + (i == owner ? 0 : 1));
  }
  for (int i = 0; i < parts_; ++i) cost[i] *= reach_[t] / sketch.size();
}

void Stream::count(int64_t t, int part, int change) {
  sizes_[part] += change;
  for (const int32_t v : sketches_[t]) holders_[int64_t{v} * parts_ + part] += change;
}

void Stream::pass(const int32_t* order, int32_t* owners, double price) {
  std::vector<float> cost(parts_);
  double total = 0;
  for (size_t turn = 0; turn < sketches_.size(); ++turn) {
    const int32_t t = order[turn], owner = owners[t];
    cost_of(t, owner, cost.data());
    const auto priced = [&](int i) {
      return cost[i] + price * mean_cost_ * (sizes_[i] - (i == owner));
    };
    int best = std::max(owner, 0);
    for (int i = 0; i < parts_; ++i) best = priced(i) < priced(best) ? i : best;
    total += std::accumulate(cost.begin(), cost.end(), 0.0) / parts_;
    if (best == owner) continue;
    if (owner >= 0) count(t, owner, -1);
    count(t, owners[t] = best, 1);
  }
  mean_cost_ = total / std::max<size_t>(sketches_.size(), 1);
}

}  // namespace hubwarp::cpu
