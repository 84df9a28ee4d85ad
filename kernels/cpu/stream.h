// A partitioner that streams the training nodes past the parts several times.
//
// Each training node is stood for by a sketch: a bounded sample of what it reaches within L hops.
// The graph's ids must be in random order and its rows sorted, so that the sample is a prefix of
// each row, and two nodes that reach the same one tend to both sample it. A node then goes
// where its sketch is the least new.
#pragma once

#include <cstdint>
#include <vector>

namespace hubwarp::cpu {

class Stream {
 public:
  // A hop of a sketch follows about `budget` edges.
  Stream(const int64_t* indptr, const int32_t* indices, int64_t num_nodes, const int32_t* train,
         int64_t num_train, int parts, int hops, int budget, int threads);

  // Moves each training node in `order` to its cheapest part. An owner of -1 is none yet.
  //
  // A node of its sketch costs 1 / (1 + c) in a part where c other sketches have it. Each
  // training node that a part already has adds `price` times the last pass's mean cost.
  void pass(const int32_t* order, int32_t* owners, double price);

 private:
  void cost_of(int64_t t, int owner, float* cost) const;
  void count(int64_t t, int part, int change);

  int parts_;
  std::vector<std::vector<int32_t>> sketches_;
  std::vector<float> reach_;    // an estimate of how many nodes each sketch stands for
  std::vector<float> holders_;  // [nodes, parts]: the sketches in a part that have a node
  std::vector<int64_t> sizes_;
  double mean_cost_ = 0;
};

}  // namespace hubwarp::cpu
