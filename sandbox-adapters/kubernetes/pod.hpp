#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "sandbox-adapters/kubernetes/manifest.hpp"

// A pod here is a Pod or a pod's template: anything with `metadata` and `spec`.
namespace keyweir::kubernetes {

enum class Mode : std::uint8_t { sidecar, gateway };

// What a pod asks for in its label and annotations.
struct PodSettings {
  Mode mode;
  std::string config_map;   // the sidecar's two files, or the gateway's trust files
  std::string secret;       // the sidecar's secrets, or the sandbox's password at the gateway
  std::string sandbox;      // its name at the gateway; may be empty
  bool logs_in_as_account;  // with its service account's token, in place of a password

  bool has_password() const { return !sandbox.empty() && !logs_in_as_account; }

  // Throws UserError.
  static PodSettings of(const Manifest& pod);
};

// In an injection's variables, this name stands for the sandbox's password, which the pod reads from a
// Secret.
inline constexpr std::string_view password_variable = "KEYWEIR_SANDBOX_TOKEN";

// What the pod cannot say for itself.
struct Injection {
  std::string image;
  std::string pull_policy;  // may be empty
  std::map<std::string, std::string> variables;
};

// The pods in an object or a List, for changing. Throws UserError for containers that are in no pod.
struct FoundPod {
  std::string owner;  // such as `Deployment agent`
  std::string name_space;
  Manifest* pod;
};
std::vector<FoundPod> find_pods(Manifest& object);

// Injecting twice is the same as once. Neither looks for hazards, and both throw UserError.
void inject(Manifest& pod, const Injection& injection);
void inject_container(Manifest& container, const PodSettings& settings, const Injection& injection);

// Each way in which an injected pod could go round the proxy or read its secrets, in words for its author.
std::vector<std::string> hazards(const Manifest& pod);

// The three lists of a pod's containers.
inline constexpr std::array<std::string_view, 3> container_lists{"initContainers", "containers",
                                                                 "ephemeralContainers"};
// With the first, a process could write its own packets. With the second, it could become the sidecar's user.
inline constexpr std::array<std::string_view, 2> dropped_capabilities{"NET_RAW", "SETUID"};
bool drops_capability(const Manifest& container, std::string_view capability);

}  // namespace keyweir::kubernetes
