#include "base/net/address.hpp"

#include <arpa/inet.h>
#include <fmt/compile.h>

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <vector>

#include "base/text/text.hpp"

namespace keyweir {
namespace {

class Ranges {
 public:
  Ranges(std::initializer_list<std::string_view> ranges) {
    for (const std::string_view range : ranges) ranges_.push_back(Cidr::parse(range).value());
  }
  bool contain(const IpAddress& address) const {
    return std::any_of(ranges_.begin(), ranges_.end(), [&](const Cidr& r) { return r.contains(address); });
  }
  const std::vector<Cidr>& list() const { return ranges_; }

 private:
  std::vector<Cidr> ranges_;
};

struct KnownRanges {
  Ranges mapped_or_nat64{"::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96"};
  Ranges six_to_four{"2002::/16"};
  Ranges forbidden{"169.254.0.0/16",    "fe80::/10",  // link-local
                   "0.0.0.0/8",         "::",
                   "224.0.0.0/4",       "255.255.255.255",
                   "ff00::/8",  // no single other host
                   "100.100.100.200",   "168.63.129.16",
                   "192.0.0.192",       "fd00:ec2::/32",  // metadata services
                   "fd20:ce::254",      "fd00:c1::a9fe:a9fe",
                   "fd00:a9fe:a9fe::1", "fd00:42::42"};
  // From IANA's IPv4 and IPv6 special-purpose registries.
  Ranges unicast{"0.0.0.0/0", "2000::/3"};
  Ranges special{"10.0.0.0/8",     "100.64.0.0/10",  "127.0.0.0/8",    "172.16.0.0/12", "192.0.0.0/24",
                 "192.0.2.0/24",   "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24",
                 "203.0.113.0/24", "240.0.0.0/4",    "2001::/23",      "2001:db8::/32", "3fff::/20"};
  Ranges special_but_global{"192.0.0.9",   "192.0.0.10",   "2001:1::1",       "2001:1::2",   "2001:1::3",
                            "2001:3::/32", "2001:20::/28", "2001:4:112::/48", "2001:30::/28"};
};

const KnownRanges& known_ranges() {
  static const KnownRanges ranges;
  return ranges;
}

AddressClass look_up_class(const IpAddress& address) {
  const KnownRanges& known = known_ranges();
  const IpAddress real = address.unwrapped();
  if (known.forbidden.contain(real)) return AddressClass::forbidden;
  const bool global =
      known.unicast.contain(real) && (!known.special.contain(real) || known.special_but_global.contain(real));
  return global ? AddressClass::public_unicast : AddressClass::non_public;
}

// The last address of all is followed by the first.
IpAddress successor(const IpAddress& address) {
  std::vector<std::uint8_t> bytes(address.bytes().begin(), address.bytes().end());
  for (auto byte = bytes.rbegin(); byte != bytes.rend() && ++*byte == 0;) ++byte;
  return IpAddress(bytes);
}

IpAddress wrapped(const IpAddress& v4, const Cidr& prefix, std::ptrdiff_t offset) {
  const IpAddress first = prefix.first();
  std::vector<std::uint8_t> bytes(first.bytes().begin(), first.bytes().end());
  std::copy(v4.bytes().begin(), v4.bytes().end(), bytes.begin() + offset);
  return IpAddress(bytes);
}

}  // namespace

IpAddress::IpAddress(std::span<const std::uint8_t> bytes) : size_(bytes.size() == 4 ? 4 : 16) {
  std::copy_n(bytes.begin(), size_, bytes_.begin());
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  // inet_pton would stop at a NUL, and on macOS it takes zones and leading zeros.
  if (text.empty() || text.find_first_not_of("0123456789abcdefABCDEF.:") != std::string_view::npos) {
    return std::nullopt;
  }
  IpAddress address;
  address.size_ = contains(text, ":") ? 16 : 4;
  if (inet_pton(address.is_v4() ? AF_INET : AF_INET6, std::string(text).c_str(), address.bytes_.data()) !=
          1 ||
      (address.is_v4() && address.to_string() != text)) {
    return std::nullopt;
  }
  return address;
}

std::string IpAddress::to_string() const {
  if (is_v4()) return fmt::format(FMT_COMPILE("{}.{}.{}.{}"), bytes_[0], bytes_[1], bytes_[2], bytes_[3]);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, bytes_.data(), text.data(), text.size());
}

IpAddress IpAddress::unwrapped() const {
  if (is_v4()) return *this;
  if (known_ranges().mapped_or_nat64.contain(*this)) return IpAddress(bytes().subspan(12, 4));
  if (known_ranges().six_to_four.contain(*this)) return IpAddress(bytes().subspan(2, 4));
  return *this;
}

bool IpAddress::is_loopback() const {
  static const Ranges loopback{"127.0.0.0/8", "::1", "::ffff:127.0.0.0/104"};
  return loopback.contain(*this);
}

Cidr::Cidr(const IpAddress& base, std::size_t bits) : base_(base) {
  for (std::size_t bit = 0; bit < bits; ++bit)
    mask_.at(bit / 8) |= static_cast<std::uint8_t>(0x80U >> (bit % 8));
}

std::optional<Cidr> Cidr::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto base = IpAddress::parse(text.substr(0, slash));
  if (!base) return std::nullopt;
  if (slash == std::string_view::npos) return Cidr(*base);
  const auto bits = parse_number(text.substr(slash + 1));
  if (!bits || *bits > base->bytes().size() * 8) return std::nullopt;
  return Cidr(*base, *bits);
}

// In two words, since each request's address meets dozens of ranges.
bool Cidr::contains(const IpAddress& address) const {
  using Words = std::array<std::uint64_t, 2>;
  const auto ours = std::bit_cast<Words>(base_.bytes_);
  const auto theirs = std::bit_cast<Words>(address.bytes_);
  const auto mask = std::bit_cast<Words>(mask_);
  return ((ours[0] ^ theirs[0]) & mask[0]) == 0 && ((ours[1] ^ theirs[1]) & mask[1]) == 0 &&
         address.size_ == base_.size_;
}

IpAddress Cidr::with_host_bits(bool set) const {
  IpAddress end = base_;
  for (std::size_t i = 0; i < end.size_; ++i) {
    end.bytes_[i] = static_cast<std::uint8_t>(set ? end.bytes_[i] | ~mask_[i] : end.bytes_[i] & mask_[i]);
  }
  return end;
}

// Each request asks about its connection's address, which is mostly that of the one before.
AddressClass classify(const IpAddress& address) {
  thread_local std::optional<std::pair<IpAddress, AddressClass>> last;
  if (!last || last->first != address) last.emplace(address, look_up_class(address));
  return last->second;
}

std::vector<IpAddress> distinct_addresses(std::vector<Cidr> ranges) {
  const KnownRanges& known = known_ranges();
  for (const Ranges* more : {&known.mapped_or_nat64, &known.six_to_four, &known.forbidden, &known.unicast,
                             &known.special, &known.special_but_global}) {
    ranges.insert(ranges.end(), more->list().begin(), more->list().end());
  }
  std::vector<IpAddress> starts;
  for (const Cidr& range : ranges) {
    for (const IpAddress& start : {range.first(), successor(range.last())}) {
      starts.push_back(start);
      if (!start.is_v4()) continue;
      for (const Cidr& prefix : known.mapped_or_nat64.list()) starts.push_back(wrapped(start, prefix, 12));
      for (const Cidr& prefix : known.six_to_four.list()) starts.push_back(wrapped(start, prefix, 2));
    }
  }
  std::sort(starts.begin(), starts.end());
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  return starts;
}

}  // namespace keyweir
