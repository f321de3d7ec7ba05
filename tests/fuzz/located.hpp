#pragma once

#include "tests/fuzz/fuzz.hpp"

namespace fuzz {

// A mistake in a file reads `FILE:LINE:COLUMN: what is wrong`, and is safe in a terminal.
inline void require_located(const UserError& error) {
  std::string_view rest = error.what();
  require_same(is_field_value(rest) ? rest : "", rest, "an error holds no control byte");
  if (rest.starts_with("preset:") || rest.starts_with("profile:")) take_until(rest, ':');
  take_until(rest, ':');
  const auto line = parse_number(take_until(rest, ':'));
  const auto column = parse_number(take_until(rest, ':'));
  require(line > 0 && column > 0 && rest.size() > 1,
          "this error has its place: " + std::string(error.what()));
}

}  // namespace fuzz
