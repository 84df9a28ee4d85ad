#include "cpu/pagraph.h"

#include <algorithm>

namespace hubwarp::cpu {

PaGraph::PaGraph(const int64_t* indptr, const int32_t* indices, int64_t vertices, int64_t num_train,
                 int parts, int hops)
    : indptr_(indptr),
      indices_(indices),
      hops_(hops),
      share_(static_cast<double>(num_train) / parts),
      owner_(vertices, -1),
      seen_from_(vertices, -1),
      held_(parts, std::vector<bool>(vertices)),
      num_trained_(parts),
      num_held_(parts),
      num_near_(parts) {}

void PaGraph::search(int32_t v) {
  reached_.assign(1, v);
  seen_from_[v] = v;
  size_t next = 0;
  for (int hop = 0; hop < hops_ && next < reached_.size(); ++hop) {
    for (const size_t level_end = reached_.size(); next < level_end; ++next) {
      const int32_t target = reached_[next];
      for (int64_t e = indptr_[target]; e < indptr_[target + 1]; ++e) {
        const int32_t source = indices_[e];
        if (seen_from_[source] == v) continue;
        seen_from_[source] = v;
        reached_.push_back(source);
      }
    }
  }
}

int PaGraph::assign(int32_t v) {
  search(v);
  std::fill(num_near_.begin(), num_near_.end(), 0);
  for (const int32_t u : reached_) {
    if (owner_[u] >= 0) ++num_near_[owner_[u]];
  }

  int best = -1;
  double best_score = 0;
  for (int i = 0; i < static_cast<int>(held_.size()); ++i) {
    const double score = (1 + num_near_[i]) * (share_ - num_trained_[i]) / (num_held_[i] + 1);
    if (best < 0 || score > best_score ||
        (score == best_score && num_trained_[i] < num_trained_[best])) {
      best = i;
      best_score = score;
    }
  }

  owner_[v] = best;
  ++num_trained_[best];
  for (const int32_t u : reached_) {
    num_held_[best] += !held_[best][u];
    held_[best][u] = true;
  }
  return best;
}

}  // namespace hubwarp::cpu
