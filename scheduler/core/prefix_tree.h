#ifndef QUIRE_SCHEDULER_CORE_PREFIX_TREE_H_
#define QUIRE_SCHEDULER_CORE_PREFIX_TREE_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "common/step/ids.h"
#include "scheduler/core/tenants.h"

namespace quire::scheduler {

// Which blocks hold the KV of which prefixes. A root stands for a tenant, a
// salt and a set of LongRoPE's factors, and each node below it for one more
// block's worth of tokens. A node is found by its parent and the tokens
// themselves, so a collision of hashes cannot give a false hit. Not
// thread-safe.
class PrefixTree {
 public:
  struct Node {
    Node* parent = nullptr;
    std::vector<TokenId> tokens;  // For a root, what it stands for.
    size_t hash = 0;
    // One per cache group: kNoBlock until it is computed, and once evicted.
    absl::InlinedVector<BlockId, 6> blocks;
    // A node lasts while a child, a block or a caller refers to it.
    int32_t references = 0;
    // The running sequences that will compute its blocks next.
    int32_t writers = 0;
  };

  struct Root {
    TenantIndex tenant = 0;
    std::string_view salt;
    bool long_rope = false;
  };

  explicit PrefixTree(int32_t num_groups) : num_groups_(num_groups) {}

  // These return null if there is no such node.
  Node* FindRoot(const Root& root) const;
  Node* Find(Node* parent, std::span<const TokenId> tokens) const;

  // These add the node if need be, and give a reference for Release to drop.
  Node* AcquireRoot(const Root& root);
  Node* Acquire(Node* parent, std::span<const TokenId> tokens);
  static void Retain(Node* node) { ++node->references; }
  void Release(Node* node);

  // Notes that `block` holds the KV of `node` for `group`, which had none.
  void Attach(BlockId block, Node* node, int32_t group);
  // Forgets what `block` holds. Returns whether that was known.
  bool Detach(BlockId block);

  // Null for a block that is not attached.
  const Node* NodeOf(BlockId block) const {
    return block < std::ssize(places_) ? places_[block].node : nullptr;
  }
  size_t num_nodes() const { return nodes_.size(); }

 private:
  struct Key {
    Key(const Node* parent_node, std::span<const TokenId> its_tokens);
    // NOLINTNEXTLINE(google-explicit-constructor): for the set's lookups.
    Key(const std::unique_ptr<Node>& node)
        : parent(node->parent), tokens(node->tokens), hash(node->hash) {}

    const Node* parent;
    std::span<const TokenId> tokens;
    size_t hash;
  };

  struct KeyHash {
    using is_transparent = void;
    size_t operator()(const Key& key) const { return key.hash; }
  };

  struct KeyEqual {
    using is_transparent = void;
    bool operator()(const Key& a, const Key& b) const;
  };

  struct Place {
    Node* node = nullptr;
    int32_t group = 0;
  };

  int32_t num_groups_;
  absl::flat_hash_set<std::unique_ptr<Node>, KeyHash, KeyEqual> nodes_;
  std::vector<Place> places_;  // By block.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_PREFIX_TREE_H_
