#include <mach-o/dyld.h>
#include <sys/sysctl.h>
#include <sys/syslimits.h>

#include <array>

#include "cli/drill/system.hpp"

namespace keyweir::drill {

Path own_program() {
  std::array<char, PATH_MAX> path{};
  std::uint32_t size = path.size();
  if (::_NSGetExecutablePath(path.data(), &size) != 0) throw UserError("cannot find keyweir's own program");
  return std::filesystem::canonical(path.data());
}

// Every box here runs the host's programs.
std::vector<Path> own_libraries() { return {}; }

std::vector<std::string> process_texts(pid_t decoy) {
  std::array<int, 3> question{CTL_KERN, KERN_PROCARGS2, decoy};
  std::string text(ARG_MAX, '\0');
  std::size_t size = text.size();
  if (::sysctl(question.data(), question.size(), text.data(), &size, nullptr, 0) != 0) return {};
  return {text.substr(0, size)};
}

std::vector<std::string> dangerous_privileges() {
  if (::geteuid() == 0) return {"root's privileges"};
  return {};
}

// Seatbelt filters a box's connections, and leaves it the host's routes.
std::optional<bool> has_gateway() { return std::nullopt; }

}  // namespace keyweir::drill
