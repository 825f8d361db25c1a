#include "scheduler/core/prefix_tree.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

// Only the salt varies in length, so no salt can stand in for the rest.
std::vector<TokenId> RootKey(const PrefixTree::Root& root) {
  std::vector<TokenId> key = {root.salt.begin(), root.salt.end()};
  key.push_back(root.tenant);
  key.push_back(root.long_rope ? 1 : 0);
  return key;
}

}  // namespace

PrefixTree::Key::Key(const Node* parent_node,
                     std::span<const TokenId> its_tokens)
    : parent(parent_node),
      tokens(its_tokens),
      // Seeded anew in each process, so clients cannot aim at one bucket.
      hash(absl::HashOf(parent,
                        absl::MakeConstSpan(tokens.data(), tokens.size()))) {}

bool PrefixTree::KeyEqual::operator()(const Key& a, const Key& b) const {
  return a.parent == b.parent && std::equal(a.tokens.begin(), a.tokens.end(),
                                            b.tokens.begin(), b.tokens.end());
}

PrefixTree::Node* PrefixTree::FindRoot(const Root& root) const {
  return Find(nullptr, RootKey(root));
}

PrefixTree::Node* PrefixTree::Find(Node* parent,
                                   std::span<const TokenId> tokens) const {
  const auto found = nodes_.find(Key(parent, tokens));
  return found == nodes_.end() ? nullptr : found->get();
}

PrefixTree::Node* PrefixTree::AcquireRoot(const Root& root) {
  return Acquire(nullptr, RootKey(root));
}

PrefixTree::Node* PrefixTree::Acquire(Node* parent,
                                      std::span<const TokenId> tokens) {
  const Key key(parent, tokens);
  Node* node =
      nodes_
          .lazy_emplace(key,
                        [&](const auto& construct) {
                          auto added = std::make_unique<Node>();
                          added->parent = parent;
                          added->tokens.assign(tokens.begin(), tokens.end());
                          added->hash = key.hash;
                          added->blocks.assign(num_groups_, kNoBlock);
                          if (parent != nullptr) Retain(parent);
                          construct(std::move(added));
                        })
          ->get();
  Retain(node);
  return node;
}

void PrefixTree::Release(Node* node) {
  while (node != nullptr && --node->references == 0) {
    Node* parent = node->parent;
    nodes_.erase(nodes_.find(Key(parent, node->tokens)));
    node = parent;
  }
}

void PrefixTree::Attach(BlockId block, Node* node, int32_t group) {
  if (block >= std::ssize(places_)) places_.resize(block + 1);
  QUIRE_CHECK(places_[block].node == nullptr);
  QUIRE_CHECK(node->blocks[group] == kNoBlock);
  places_[block] = {node, group};
  node->blocks[group] = block;
  Retain(node);
}

bool PrefixTree::Detach(BlockId block) {
  if (NodeOf(block) == nullptr) return false;
  const Place place = std::exchange(places_[block], {});
  place.node->blocks[place.group] = kNoBlock;
  Release(place.node);
  return true;
}

}  // namespace quire::scheduler
