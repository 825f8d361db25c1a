#ifndef QUIRE_COMMON_GRAMMAR_LRU_MAP_H_
#define QUIRE_COMMON_GRAMMAR_LRU_MAP_H_

#include <cstddef>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "common/mutex.h"

namespace quire::grammar {

// Forgets the least recently used values once all weigh more than `capacity`.
// Thread-safe.
template <typename Value>
class LruMap {
 public:
  explicit LruMap(size_t capacity) : capacity_(capacity) {}

  std::optional<Value> Find(std::string_view key) {
    MutexLock lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Does nothing if the key is there already.
  void Insert(std::string_view key, Value value, size_t weight) {
    Entries evicted;  // Destroyed after the lock is released.
    MutexLock lock(mutex_);
    if (weight > capacity_ || by_key_.contains(key)) return;
    entries_.push_front({std::string(key), std::move(value), weight});
    by_key_.emplace(entries_.front().key, entries_.begin());
    weight_ += weight;
    while (weight_ > capacity_) {
      weight_ -= entries_.back().weight;
      by_key_.erase(entries_.back().key);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    size_t weight;
  };
  using Entries = std::list<Entry>;

  const size_t capacity_;
  Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // The latest first.
  std::unordered_map<std::string_view, typename Entries::iterator> by_key_
      ABSL_GUARDED_BY(mutex_);
  size_t weight_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_LRU_MAP_H_
