#include "cpu/pagraph.h"

#include <algorithm>
#include <utility>

namespace hubwarp::cpu {
namespace {

template <class Bits>
bool any(const Bits& bits) {
  uint64_t all = 0;
  for (const uint64_t word : bits) all |= word;
  return all;
}

// Adds bits to an entry, and lists it if they are its first.
template <class Bits>
void mark(std::vector<Bits>& table, std::vector<int32_t>& list, int32_t at, const Bits& bits) {
  if (!any(table[at])) list.push_back(at);
  for (size_t w = 0; w < bits.size(); ++w) table[at][w] |= bits[w];
}

template <class Bits>
bool has(const Bits& bits, int64_t bit) {
  return bits[bit / 64] >> bit % 64 & 1;
}

// A count for each bit, kept as binary digits across words, so that all rise at once.
template <class Bits>
struct Tally {
  std::array<Bits, 32> digits{};

  void add(Bits carry) {
    for (int digit = 0; any(carry); ++digit) {
      for (size_t w = 0; w < carry.size(); ++w) {
        carry[w] &= ~(digits[digit][w] ^= carry[w]);
      }
    }
  }

  int64_t count(int64_t bit) const {
    int64_t total = 0;
    for (size_t digit = 0; digit < digits.size(); ++digit) {
      total |= int64_t{has(digits[digit], bit)} << digit;
    }
    return total;
  }
};

}  // namespace

PaGraph::PaGraph(const int64_t* indptr, const int32_t* indices, int64_t num_nodes,
                 const int32_t* visits, int64_t num_train, int parts, int hops, int threads)
    : indptr_(indptr),
      indices_(indices),
      visits_(visits),
      num_train_(num_train),
      parts_(parts),
      hops_(hops),
      visit_of_(num_nodes, -1),
      train_indptr_(num_nodes + 1),
      searches_(std::clamp<int64_t>(num_train / kAtOnce, 1, threads)),
      hops_left_(parts),
      num_trained_(parts),
      num_held_(parts) {
  for (int64_t i = 0; i < num_train; ++i) visit_of_[visits[i]] = i;
  for (int64_t v = 0; v < num_nodes; ++v) {
    for (int64_t e = indptr[v]; e < indptr[v + 1]; ++e) {
      if (visit_of_[indices[e]] >= 0) train_indices_.push_back(visit_of_[indices[e]]);
    }
    std::sort(train_indices_.begin() + train_indptr_[v], train_indices_.end());
    train_indptr_[v + 1] = train_indices_.size();
  }
  for (Search& search : searches_) {
    search.by_id.resize(num_nodes);
    search.by_visit.resize(num_train);
  }
}

// Leaves in `by_visit`, for each visit before `last`, which of [first, last) reach it.
void PaGraph::search(Search& search, int64_t first, int64_t last) const {
  auto& [by_id, by_visit, reached, near] = search;
  std::vector<std::pair<int32_t, Bits>> frontier;
  for (int64_t i = first; i < last; ++i) {
    Bits own{};
    own[(i - first) / 64] = uint64_t{1} << (i - first) % 64;
    mark(by_id, reached, visits_[i], own);
  }
  // A hop starts from a copy, or bits would travel several edges in it.
  bool grew = true;
  for (int hop = 1; hop < hops_ && grew; ++hop) {
    frontier.clear();
    for (const int32_t v : reached) frontier.emplace_back(v, by_id[v]);
    for (const auto& [v, bits] : frontier) {
      for (int64_t e = indptr_[v]; e < indptr_[v + 1]; ++e) {
        if (e + 8 < indptr_[v + 1]) __builtin_prefetch(&by_id[indices_[e + 8]]);
        mark(by_id, reached, indices_[e], bits);
      }
    }
    grew = reached.size() > frontier.size();
    for (const auto& [v, bits] : frontier) grew = grew || bits != by_id[v];
  }
  // The last hop, which is nearly all of the work, needs only the edges from earlier visits.
  if (reached.size() > by_id.size() / 16) {  // In order, they read memory in order.
    reached.clear();
    for (size_t v = 0; v < by_id.size(); ++v) {
      if (any(by_id[v])) reached.push_back(v);
    }
  }
  for (const int32_t v : reached) {
    const Bits bits = std::exchange(by_id[v], {});
    for (int64_t e = train_indptr_[v]; e < train_indptr_[v + 1] && train_indices_[e] < last; ++e) {
      mark(by_visit, near, train_indices_[e], bits);
    }
  }
  reached.clear();
}

void PaGraph::decide(Search& search, int64_t first, int64_t last, int32_t* owners) {
  std::vector<Tally<Bits>> tallies(parts_);
  for (const int32_t visit : search.near) {
    if (visit < first) tallies[owners[visit]].add(search.by_visit[visit]);
  }
  std::vector<int64_t> near(parts_);
  for (int64_t i = first; i < last; ++i) {
    for (int part = 0; part < parts_; ++part) near[part] = tallies[part].count(i - first);
    const int best = owners[i] = best_part(near.data());
    tallies[best].add(search.by_visit[i]);
    ++num_trained_[best];
    extend(best, visits_[i]);
  }
  for (const int32_t visit : search.near) search.by_visit[visit] = {};
  search.near.clear();
}

int PaGraph::best_part(const int64_t* near) const {
  const double share = static_cast<double>(num_train_) / parts_;
  int best = -1;
  double best_score = 0;
  for (int i = 0; i < parts_; ++i) {
    const double score = (1 + near[i]) * (share - num_trained_[i]) / (num_held_[i] + 1);
    if (best < 0 || score > best_score ||
        (score == best_score && num_trained_[i] < num_trained_[best])) {
      best = i;
      best_score = score;
    }
  }
  return best;
}

void PaGraph::extend(int part, int32_t v) {
  std::vector<int32_t>& hops_left = hops_left_[part];
  hops_left.resize(visit_of_.size(), -1);
  std::vector<int32_t> queue;
  const auto reach = [&](int32_t u, int left) {
    if (hops_left[u] >= left) return;
    num_held_[part] += hops_left[u] < 0;
    hops_left[u] = left;
    if (left > 0) queue.push_back(u);
  };
  reach(v, hops_);
  for (size_t next = 0; next < queue.size(); ++next) {
    const int32_t u = queue[next], left = hops_left[u] - 1;
    for (int64_t e = indptr_[u]; e < indptr_[u + 1]; ++e) reach(indices_[e], left);
  }
}

int64_t PaGraph::advance(int32_t* owners) {
  const int64_t begin = assigned_;
  const int count = searches_.size();
  const auto bound = [&](int i) { return std::min(begin + int64_t{i} * kAtOnce, num_train_); };
#pragma omp parallel for num_threads(count)
  for (int i = 0; i < count; ++i) search(searches_[i], bound(i), bound(i + 1));
  for (int i = 0; i < count; ++i) decide(searches_[i], bound(i), bound(i + 1), owners);
  assigned_ = bound(count);
  return assigned_ - begin;
}

}  // namespace hubwarp::cpu
