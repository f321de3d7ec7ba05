#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "providers/scrub/alphabet.hpp"
#include "providers/scrub/escape_finder.hpp"
#include "providers/scrub/escapes.hpp"
#include "providers/scrub/literals.hpp"

namespace keyweir {

// Finds secrets in a text that is at hand whole.
class SecretPatterns {
 public:
  // It also finds all that `earlier` does, if there is one, without building that again.
  explicit SecretPatterns(std::span<const std::string_view> secrets,
                          std::shared_ptr<const SecretPatterns> earlier = nullptr,
                          scrub::Vectors vectors = scrub::Vectors::widest);

  bool empty() const { return reach_ == 0; }
  const scrub::Alphabet& alphabet() const { return alphabet_; }
  // No match is shorter than the one, and none with one layer of escapes is longer than the other.
  std::size_t shortest() const { return shortest_; }
  std::size_t reach() const { return reach_; }

  // In order, with those that overlap joined.
  std::vector<scrub::Match> find(std::string_view text) const;

 private:
  SecretPatterns(scrub::Literals literals, std::shared_ptr<const SecretPatterns> earlier,
                 scrub::Vectors vectors);

  void search(std::string_view text, int layers, std::vector<scrub::Match>& matches) const;
  void search_unescaped(std::string_view text, scrub::Escaping escaping, int layers, std::string& buffer,
                        std::vector<scrub::Match>& matches) const;

  scrub::Alphabet alphabet_;
  std::size_t reach_;
  std::size_t widest_gap_;  // in a match, between one escape and the next, or an end
  scrub::EscapeFinder next_escape_;
  scrub::LiteralSet literals_;
  std::size_t shortest_;
  std::shared_ptr<const SecretPatterns> earlier_;
};

namespace scrub {

inline constexpr char mask_character = '*';

std::string masked(std::string_view text, const std::vector<Match>& matches);

}  // namespace scrub
}  // namespace keyweir
