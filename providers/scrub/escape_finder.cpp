#include "providers/scrub/escape_finder.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "providers/scrub/alphabet.hpp"

namespace keyweir::scrub {
namespace {

constexpr std::size_t escape_bytes = 6;

// Vectors go by reference, since how the wide ones are passed depends on the instruction set.
struct PortableLanes {
  using Bytes = Block;
  using Signed = signed char __attribute__((vector_size(16)));
  static std::size_t first_set(const Bytes& lanes) { return first_set_lane(lanes); }
};

#ifdef __x86_64__
struct Avx2Lanes {
  using Bytes = unsigned char __attribute__((vector_size(32)));
  using Signed = signed char __attribute__((vector_size(32)));
  [[gnu::target("avx2")]] static std::size_t first_set(const Bytes& lanes) {
    return std::countr_zero(
        static_cast<std::uint32_t>(_mm256_movemask_epi8(reinterpret_cast<__m256i>(lanes))));
  }
};
#endif

// Holds wherever `first_escape` finds one that is of printable ASCII, and in few other places. Nearly all
// text is spent in this test, so it is as short as can be.
template <class Lanes>
[[gnu::always_inline]] inline bool may_hold_escape(const char* bytes) {
  using Signed = typename Lanes::Signed;
  std::array<Signed, 4> at;
#pragma GCC unroll 4
  for (std::size_t shift = 0; shift < at.size(); ++shift)
    std::memcpy(&at[shift], bytes + shift, sizeof(Signed));

  const Signed percent = (at[0] == '%') & (at[1] >= '0') & (at[2] >= '0');
  const Signed backslash = (at[0] == '\\') & ((at[1] == '\\') | (at[1] == '/') | ((at[2] | at[3]) == '0'));
  return Lanes::first_set(reinterpret_cast<typename Lanes::Bytes>(percent | backslash)) < sizeof(Signed);
}

// The first lane at which such an escape starts, or their number.
template <class Lanes, Repertoire Secrets>
[[gnu::always_inline]] inline std::size_t first_escape(const char* bytes) {
  using Bytes = typename Lanes::Bytes;
  std::array<Bytes, escape_bytes> at;
#pragma GCC unroll 6
  for (std::size_t shift = 0; shift < escape_bytes; ++shift)
    std::memcpy(&at[shift], bytes + shift, sizeof(Bytes));

  const Bytes percent = (at[0] == '%') & (at[1] - '0' <= 'f' - '0') & (at[2] - '0' <= 'f' - '0');
  const Bytes backslash = at[0] == '\\';
  if constexpr (Secrets == Repertoire::any) return Lanes::first_set(percent | backslash);

  const Bytes others = percent | (backslash & ((at[1] == '\\') | (at[1] == '/')));
  Bytes ascii = backslash & (at[1] == 'u') & (at[2] == '0') & (at[3] == '0') & (at[4] - '2' <= '7' - '2');
  if constexpr (Secrets == Repertoire::plain) {
    const Bytes last = at[5] | 0x20;
    ascii &= ~(((at[4] == '2') & (at[5] == '6')) | ((at[4] == '3') & ((last == 'c') | (last == 'e'))));
  }
  return Lanes::first_set(others | ascii);
}

template <class Lanes, Repertoire Secrets>
[[gnu::always_inline]] inline std::size_t find_escape_with(std::string_view text, std::size_t at) {
  constexpr std::size_t width = sizeof(typename Lanes::Bytes);
  const std::size_t end = text.size() - std::min(text.size(), width + escape_bytes);
#pragma GCC unroll 2
  for (; at < end; at += width) {
    if (Secrets != Repertoire::any && !may_hold_escape<Lanes>(text.data() + at)) [[likely]]
      continue;
    if (const std::size_t lane = first_escape<Lanes, Secrets>(text.data() + at); lane < width)
      return at + lane;
  }
  while (at < text.size() && text[at] != '%' && text[at] != '\\') ++at;
  return at;
}

template <Repertoire Secrets>
std::size_t find_escape_portably(std::string_view text, std::size_t from) {
  return find_escape_with<PortableLanes, Secrets>(text, from);
}

#ifdef __x86_64__
template <Repertoire Secrets>
[[gnu::target("avx2")]] std::size_t find_escape_with_avx2(std::string_view text, std::size_t from) {
  return find_escape_with<Avx2Lanes, Secrets>(text, from);
}
#endif

template <Repertoire Secrets>
EscapeFinder escape_finder_for([[maybe_unused]] Vectors vectors) {
#ifdef __x86_64__
  if (vectors == Vectors::widest && __builtin_cpu_supports("avx2")) return find_escape_with_avx2<Secrets>;
#endif
  return find_escape_portably<Secrets>;
}

}  // namespace

Repertoire repertoire_of(std::string_view secret) {
  for (const char c : secret) {
    if (c < ' ' || c > '~' || c == '"') return Repertoire::any;
  }
  return secret.find_first_of("<>&") == std::string_view::npos ? Repertoire::plain : Repertoire::printable;
}

EscapeFinder choose_escape_finder(Repertoire repertoire, Vectors vectors) {
  if (repertoire == Repertoire::plain) return escape_finder_for<Repertoire::plain>(vectors);
  if (repertoire == Repertoire::printable) return escape_finder_for<Repertoire::printable>(vectors);
  return escape_finder_for<Repertoire::any>(vectors);
}

}  // namespace keyweir::scrub
