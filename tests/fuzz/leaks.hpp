#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

// The scrubber's promise, done the slow way: it decodes a whole text in every order and searches each result.
// It shares no code with the scrubber. The secret is printable ASCII, with no `*` however it is decoded.
class LeakFinder {
 public:
  explicit LeakFinder(std::string_view secret);

  bool finds_in(std::string_view text) const;
  // Requires that `received` holds no secret, and differs from `sent` only by stars over one.
  void require_scrubbed(std::string_view sent, std::string_view received) const;

 private:
  std::vector<std::string> promised_;
  std::vector<std::string> permitted_;  // these too may be overwritten
};

}  // namespace fuzz
