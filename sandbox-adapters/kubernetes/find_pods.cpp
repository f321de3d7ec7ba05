#include <fmt/core.h>

#include <set>

#include "base/result.hpp"
#include "base/text/text.hpp"
#include "sandbox-adapters/kubernetes/pod.hpp"

namespace keyweir::kubernetes {
namespace {

bool names_image(const Manifest& container) { return !container["image"].text().empty(); }

// As Argo Workflows, Tekton and most operators write them.
bool holds_containers(std::string_view key, const Manifest& value) {
  if (key == "container" || key == "script") return names_image(value);
  const bool is_list_of_them = to_lower(key).ends_with("containers") || key == "steps" || key == "sidecars";
  return is_list_of_them && std::any_of(value.items().begin(), value.items().end(), names_image);
}

// A custom kind's pod templates, wherever they are. Containers in any other shape would run unconfined.
void find_templates(Manifest& node, const std::string& path, const FoundPod& owner,
                    std::vector<FoundPod>& found) {
  for (std::size_t i = 0; i < node.items().size(); ++i)
    find_templates(node.edit_items()[i], fmt::format("{}[{}]", path, i), owner, found);
  if (node.entries().empty()) return;
  for (auto& [key, value] : node.edit_entries()) {
    const std::string place = path.empty() ? key.text() : path + "." + key.text();
    if (icontains(key.text(), "template") && !value["spec"]["containers"].items().empty()) {
      found.push_back({owner.owner, owner.name_space, &value});
    } else if (holds_containers(key.text(), value)) {
      throw UserError(
          fmt::format("{} is not in a pod template, so it cannot be injected; leave this object out of the "
                      "input, and have "
                      "its pods labelled for the webhook",
                      printable(place)));
    } else {
      find_templates(value, place, owner, found);
    }
  }
}

}  // namespace

std::vector<FoundPod> find_pods(Manifest& object) {
  static const std::set<std::string_view> templated{"apps/Deployment", "apps/StatefulSet",
                                                    "apps/DaemonSet",  "apps/ReplicaSet",
                                                    "batch/Job",       "v1/ReplicationController"};
  const std::string kind = object["kind"].text();
  const std::string type = fmt::format("{}/{}", split(object["apiVersion"].text(), "/").front(), kind);
  std::vector<FoundPod> found;
  if (kind.ends_with("List") && !object["items"].items().empty()) {
    for (Manifest& item : object.edit("items").edit_items()) {
      for (FoundPod& pod : find_pods(item)) found.push_back(std::move(pod));
    }
    return found;
  }
  if (type == "apiextensions.k8s.io/CustomResourceDefinition") return found;  // its defaults start nothing

  FoundPod own{printable(fmt::format("{} {}", kind, object["metadata"]["name"].text())),
               object["metadata"]["namespace"].text(), &object};
  try {
    if (type != "v1/Pod" && type != "batch/CronJob" && !templated.contains(type)) {
      find_templates(object, "", own, found);
      return found;
    }
    if (kind == "CronJob") own.pod = &own.pod->edit("spec").edit("jobTemplate");
    if (kind != "Pod") own.pod = &own.pod->edit("spec").edit("template");
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}: {}", own.owner, error.what()));
  }
  return {own};
}

}  // namespace keyweir::kubernetes
