// A bounded cache from words to their ids, which all of a tokenizer's threads share. So a word is
// encoded only once, however many threads there are.
//
// Nothing in its two tables is ever removed or overwritten, which lets threads use them without a
// lock. Instead, a full table is replaced by its successor, and is freed when no thread holds it.
#pragma once

#include "base/thread_pool.hpp"
#include "tables/word_log.hpp"

namespace piecemill {

template <class Words>
class Replaceable {
 public:
  // The table that one thread is using, which may have been replaced since.
  struct Held {
    std::shared_ptr<Words> table;
    typename Words::Writer writer;
  };

  explicit Replaceable(std::shared_ptr<Words> first) : newest_(std::move(first)) {}

  PIECEMILL_INLINE void refresh(Held& held) const {
    if (held.table.get() == address_.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock(fork_safe_mutex());
    held = {newest_, {}};
  }

  // Replaces the table if it is full, unless another thread is doing so. Returns whether it did.
  bool replace_if_full(const Held& held) {
    if (!held.writer.wants_successor) return false;
    const std::unique_lock lock(fork_safe_mutex(), std::try_to_lock);
    if (!lock || held.table != newest_) return false;
    newest_ = newest_->successor();
    address_.store(newest_.get(), std::memory_order_relaxed);
    return true;
  }

 private:
  std::shared_ptr<Words> newest_;
  std::atomic<const Words*> address_{newest_.get()};
};

class WordCache {
 public:
  // One thread's access to the cache. The ids that it finds are valid until its next `refresh`.
  struct Access {
    Replaceable<ShortWords>::Held short_words;
    Replaceable<WordLog>::Held log;

    PIECEMILL_INLINE void keep(const u8* text, u32 size, IdRun run) {
      if (run.count > WordLog::kLongest) return;
      if (size > ShortWords::kLongest ||
          !short_words.table->add(ShortWords::Key::of(text, size), run, short_words.writer)) {
        log.table->add(text, size, run, log.writer);
      }
    }
  };

  // With so many `first_words` that the small table would soon be replaced, it starts large.
  explicit WordCache(size_t first_words)
      : short_words_(std::make_shared<ShortWords>(
            first_words < size_t{1} << (ShortWords::kSmallBits - 1) ? ShortWords::kSmallBits
                                                                    : ShortWords::kLargeBits)) {}

  PIECEMILL_INLINE void refresh(Access& access) const {
    short_words_.refresh(access.short_words);
    log_.refresh(access.log);
  }

  // Returns whether a table was replaced.
  PIECEMILL_INLINE bool replace_if_full(const Access& access) {
    return short_words_.replace_if_full(access.short_words) || log_.replace_if_full(access.log);
  }

  // Whether a word is short enough to cache. Chinese and Japanese have no spaces, so a long word in
  // those scripts is a phrase that is unlikely to recur. They are recognized by a UTF-8 lead byte
  // from 0xE3 to 0xE9 in the middle of the word.
  PIECEMILL_INLINE static bool is_worth_keeping(const u8* text, size_t size) {
    const u8* const middle = text + (size / 2);
    const auto is_unspaced = [](u8 lead) { return u32{lead - 0xE3U < 7}; };
    const u32 unspaced = is_unspaced(middle[-1]) | is_unspaced(middle[0]) | is_unspaced(middle[1]);
    return size <= choose(unspaced != 0, ShortWords::kLongest, WordLog::kLongest);
  }

 private:
  Replaceable<ShortWords> short_words_;
  Replaceable<WordLog> log_{std::make_shared<WordLog>()};
};

}  // namespace piecemill
