// PaGraph's greedy assignment of training vertices to parts (Lin et al., SoCC 2020).
#pragma once

#include <cstdint>
#include <vector>

namespace hubwarp::cpu {

class PaGraph {
 public:
  PaGraph(const int64_t* indptr, const int32_t* indices, int64_t vertices, int64_t num_train,
          int parts, int hops);

  // Puts v in the part i with the highest
  //   (1 + |TV_i ∩ IN_L(v)|) * (num_train / parts - |TV_i|) / (|PV_i| + 1)
  // and returns i. Ties go to fewer training vertices, then to the lower part.
  int assign(int32_t v);

 private:
  void search(int32_t v);

  const int64_t* indptr_;
  const int32_t* indices_;
  int hops_;
  double share_;
  std::vector<int32_t> owner_;           // the part that trains a vertex, or -1
  std::vector<int32_t> seen_from_;       // the last vertex whose search reached this one
  std::vector<int32_t> reached_;         // v and IN_L(v), from the last search
  std::vector<std::vector<bool>> held_;  // PV_i
  std::vector<int64_t> num_trained_, num_held_, num_near_;
};

}  // namespace hubwarp::cpu
