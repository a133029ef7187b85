// A tokenizer's immutable tables, and the workspaces and caches that threads borrow to run it.
#pragma once

#include "base/mapped_file.hpp"
#include "base/object_pool.hpp"
#include "base/thread_pool.hpp"
#include "engine/workspace.hpp"
#include "tables/word_cache.hpp"

namespace piecemill {

// All that the planner makes for encoding. It is the same whether just built or opened from a file.
struct EngineTables {
  EngineTables() = default;
  // `spared` is `trims` of the spec's template. `spaces` matters only if there are any.
  EngineTables(Pipeline stages, std::shared_ptr<const Model> cutter, std::vector<u8> spared,
               CharTable spaces);
  void transfer(Archive& archive);
  Blanks blanks_in(std::string_view spelled) const;

  Pipeline pipeline;
  std::shared_ptr<const Model> model;
  std::vector<u8> trims;
  CharTable whitespace;
  // By id, if there are trims.
  Table<Blanks> blanks;
  // The file in which the tables lie, if any.
  std::shared_ptr<const MappedFile> file;
};

class Engine {
 public:
  Engine(EngineTables tables, u32 threads)
      : tables_(std::move(tables)), threads_(threads), slots_(threads), caches_(threads) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() = default;

  const EngineTables& tables() const { return tables_; }
  const Pipeline& pipeline() const { return tables_.pipeline; }
  const Model& model() const { return *tables_.model; }
  const std::vector<u8>& trims() const { return tables_.trims; }
  u32 threads() const { return threads_; }
  void check_file() const {
    if (tables_.file) tables_.file->check_unchanged();
  }
  Blanks blanks_of(u32 id) const { return tables_.blanks[id]; }
  Blanks blanks_in(std::string_view spelled) const { return tables_.blanks_in(spelled); }

  // A workspace that no other thread has, for as long as this lives.
  class WorkspaceLease : public ObjectPool<Workspace>::Lease {
   public:
    WorkspaceLease() = default;
    // A helper gets the same one back, if it gives the same `slot`.
    WorkspaceLease(const Engine& engine, u32 slot) : WorkspaceLease(engine.slots_.borrow(slot)) {}
    WorkspaceLease(WorkspaceLease&&) noexcept = default;
    WorkspaceLease& operator=(WorkspaceLease&&) noexcept = default;
    ~WorkspaceLease();

   protected:
    explicit WorkspaceLease(ObjectPool<Workspace>::Lease borrowed);
  };

  // The calling thread's loan, for a whole call.
  struct CallerLease : WorkspaceLease {
    explicit CallerLease(const Engine& engine)
        : WorkspaceLease(engine.slots_.borrow_own()), meter(*get()) {
      engine.check_file();
    }
    Meter meter;
  };

  // Word caches are lent apart from workspaces, and only while a thread computes. So many callers
  // that take turns on a few CPUs also share a few caches, and warm them together.
  using CacheLease = ObjectPool<WordCache>::Lease;
  CacheLease borrow_cache(u32 worker) const {
    return caches_.borrow_patiently(worker, cache_bits());
  }
  // For a call so short that contending for the first cache would cost more than a cold one.
  CacheLease borrow_own_cache() const { return caches_.borrow_own(cache_bits()); }

 private:
  // A byte-level model's misses cost the most, and its tables are the smallest.
  u32 cache_bits() const { return model().vocab().spelling.bytes ? 17 : 16; }

  EngineTables tables_;
  u32 threads_;
  mutable ObjectPool<Workspace> slots_;
  mutable ObjectPool<WordCache> caches_;
};

}  // namespace piecemill
