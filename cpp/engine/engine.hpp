// A tokenizer's immutable tables, its word cache, and the workspaces that threads borrow to run it.
#pragma once

#include "base/mapped_file.hpp"
#include "base/object_pool.hpp"
#include "base/thread_pool.hpp"
#include "engine/workspace.hpp"

namespace piecemill {

// Everything that encoding needs, either built by `piecemill.native` or opened from a compiled
// file.
struct EngineTables {
  EngineTables() = default;
  // `trim_passes` is the post-processor's `trims` in the spec. `spaces` is the set of whitespace
  // characters, which is needed only if offsets are trimmed.
  EngineTables(Pipeline stages, std::shared_ptr<const Model> word_model,
               std::vector<u8> trim_passes, CharTable spaces);
  void transfer(Archive& archive);
  Blanks blanks_in(std::string_view spelled) const;

  Pipeline pipeline;
  std::shared_ptr<const Model> model;
  // One entry for each pass that trims spaces off offsets: whether it keeps an added prefix space.
  std::vector<u8> trims;
  CharTable whitespace;
  // Each token's leading and trailing spaces. Empty unless offsets are trimmed.
  Table<Blanks> blanks;
  // The compiled file that the tables point into, if any.
  std::shared_ptr<const MappedFile> file;
};

class Engine {
 public:
  Engine(EngineTables tables, u32 threads);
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

  // Exclusive use of one workspace, until the lease is destroyed.
  class WorkspaceLease : public ObjectPool<Workspace>::Lease {
   public:
    WorkspaceLease() = default;
    // A worker thread passes the same `slot` each time, so it usually gets the same workspace back.
    WorkspaceLease(const Engine& engine, u32 slot)
        : WorkspaceLease(engine.workspaces_.borrow(slot)) {}
    WorkspaceLease(WorkspaceLease&&) noexcept = default;
    WorkspaceLease& operator=(WorkspaceLease&&) noexcept = default;
    ~WorkspaceLease();

   protected:
    explicit WorkspaceLease(ObjectPool<Workspace>::Lease borrowed);
  };

  // The calling thread's workspace for a whole call. It also checks that the compiled file, if any,
  // has not been overwritten.
  struct CallerLease : WorkspaceLease {
    explicit CallerLease(const Engine& engine)
        : WorkspaceLease(engine.workspaces_.borrow_own()), meter(*get()) {
      engine.check_file();
    }
    GrowthMeter meter;
  };

  const WordCache& cache() const { return cache_; }
  // Replaces a table of the cache that `access` has found to be full.
  void renew_cache(const WordCache::Access& access) const {
    // Idle workspaces would otherwise keep the old table in memory.
    if (cache_.replace_if_full(access))
      workspaces_.for_idle([](Workspace& idle) { idle.cache = {}; });
  }

 private:
  size_t seeds() const;
  void seed_cache() const;

  EngineTables tables_;
  u32 threads_;
  mutable ObjectPool<Workspace> workspaces_;
  mutable WordCache cache_;
};

}  // namespace piecemill
