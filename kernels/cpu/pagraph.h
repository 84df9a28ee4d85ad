// PaGraph's greedy assignment of training nodes to parts (Lin et al., SoCC 2020).
//
// The rule is exact, but no node's neighbourhood is searched alone. A part's reach grows only
// where a new node gets further than the earlier ones did. The training nodes within reach
// of kAtOnce visits are found in one search, a bit for each, and threads search side by side.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace hubwarp::cpu {

class PaGraph {
 public:
  static constexpr int kAtOnce = 256;

  // `visits` are the distinct training nodes, in the order in which they are assigned.
  PaGraph(const int64_t* indptr, const int32_t* indices, int64_t num_nodes, const int32_t* visits,
          int64_t num_train, int parts, int hops, int threads);

  // Assigns the next few visits, and returns how many. Each v goes to the part i with the highest
  //   (1 + |TV_i ∩ IN_L(v)|) * (num_train / parts - |TV_i|) / (|PV_i| + 1).
  // Ties go to fewer training nodes, then to the lower part. `owners` is by visit.
  int64_t advance(int32_t* owners);

 private:
  using Bits = std::array<uint64_t, kAtOnce / 64>;

  // One thread's memory. Between searches, all bits are clear.
  struct Search {
    std::vector<Bits> by_id, by_visit;
    std::vector<int32_t> reached, near;  // the nodes, and the visits, with any bit set
  };

  void search(Search& search, int64_t first, int64_t last) const;
  void decide(Search& search, int64_t first, int64_t last, int32_t* owners);
  int best_part(const int64_t* near) const;
  void extend(int part, int32_t v);

  const int64_t* indptr_;
  const int32_t* indices_;
  const int32_t* visits_;
  int64_t num_train_, assigned_ = 0;
  int parts_, hops_;
  std::vector<int32_t> visit_of_;  // or -1
  // For each node, the visits among its in-neighbours, ascending.
  std::vector<int64_t> train_indptr_;
  std::vector<int32_t> train_indices_;
  std::vector<Search> searches_;
  // For each part and node, the most hops that were left on reaching it; -1 outside PV_i.
  std::vector<std::vector<int32_t>> hops_left_;
  std::vector<int64_t> num_trained_, num_held_;
};

}  // namespace hubwarp::cpu
