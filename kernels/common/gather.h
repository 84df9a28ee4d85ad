// Finding a batch's feature rows, and copying those that the cache lacks.
#pragma once

#include "common/claims.h"

namespace hubwarp {

// Gives each row of a batch an address, so that no kernel after it knows what is cached.
struct LocateArgs {
  const int32_t* nodes;  // [capacity]
  int64_t capacity;
  const int64_t* size;  // the live nodes; or null, for all
  const int32_t* slot;  // [nodes]: a row of the cache, or -1; null without a cache
  bool all_cached;
  int64_t row_bytes;
  // The cache is in shards of equal length, which the slots count through: ours, then the peers'.
  const int64_t* shards;  // their addresses
  int32_t shard_rows;
  // Addresses. Missed rows will lie in `misses`: in their order if `packed`, and else by id.
  int64_t misses, zeros;
  bool packed;
  int64_t* addresses;  // [capacity]; padding gets `zeros`
  int32_t* missed;     // [capacity]: their ids
  int64_t* num_missed;
  // [nodes], all kUnseen between calls; or null if no node is repeated. With it, a missed row is
  // listed once, and its repeats share its address.
  int32_t* first_place;

  HW_INLINE bool live(int64_t i) const { return i < capacity && (!size || i < *size); }
  HW_INLINE int32_t slot_of(int64_t i) const { return slot ? slot[nodes[i]] : -1; }
  HW_INLINE bool misses_at(int64_t i) const { return live(i) && slot_of(i) < 0; }
  HW_INLINE bool is_repeat(int64_t i) const { return first_place && first_place[nodes[i]] != i; }
  HW_INLINE int64_t cached(int32_t row) const {
    return shards[row / shard_rows] + row % shard_rows * row_bytes;
  }
};

template <class Passes>
void run(Passes& passes, const LocateArgs args) {
  if (args.all_cached) {
    return passes.each(
        args.capacity + 1, HW_LAMBDA(int64_t i) {
          if (i == args.capacity) {
            *args.num_missed = 0;
          } else {
            args.addresses[i] = args.live(i) ? args.cached(args.slot_of(i)) : args.zeros;
          }
        });
  }
  const int64_t claiming = args.first_place ? args.capacity : 0;
  passes.each(
      claiming, HW_LAMBDA(int64_t i) {
        if (args.misses_at(i)) lower_to(args.first_place + args.nodes[i], i);
      });
  passes.scan(
      args.capacity + 1, HW_LAMBDA(int64_t i) { return args.misses_at(i) && !args.is_repeat(i); },
      HW_LAMBDA(int64_t i, int64_t rank, int64_t is_missed) {
        if (i == args.capacity) {
          *args.num_missed = rank;
        } else if (is_missed) {
          args.missed[rank] = args.nodes[i];
          args.addresses[i] = args.misses + (args.packed ? rank : args.nodes[i]) * args.row_bytes;
        } else if (!args.misses_at(i)) {
          args.addresses[i] = args.live(i) ? args.cached(args.slot_of(i)) : args.zeros;
        }
      });
  passes.each(
      claiming, HW_LAMBDA(int64_t i) {
        if (!args.misses_at(i) || !args.is_repeat(i)) return;
        args.addresses[i] = args.addresses[args.first_place[args.nodes[i]]];
      });
  passes.each(
      claiming, HW_LAMBDA(int64_t i) {
        if (i < *args.num_missed) args.first_place[args.missed[i]] = kUnseen;
      });
}

// out[i] = table[rows[i]].
struct CopyArgs {
  const void* table;
  int64_t row_bytes;  // even
  const int32_t* rows;
  int64_t count;
  void* out;
};

namespace cpu {
void locate(const LocateArgs& args);
void copy_rows(const CopyArgs& args, int threads);
}  // namespace cpu

namespace cuda {
const char* locate(const LocateArgs& args, void* scratch, size_t scratch_bytes, void* stream);
// The table is host memory that the GPU can read. Few `blocks` leave the rest of the chip free.
const char* copy_rows(const CopyArgs& args, int blocks, void* stream);

// Pins host memory for the GPU to read, and gives the address by which it does.
const char* map_host(void* at, size_t bytes, bool read_only, void*& on_device);
const char* unmap_host(void* at);
}  // namespace cuda

}  // namespace hubwarp
