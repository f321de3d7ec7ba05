#pragma once

#include <functional>

#include "providers/json.hpp"
#include "sandbox-adapters/kubernetes/pod.hpp"

// Each takes an AdmissionReview of a pod and gives the one that answers it. Whatever goes wrong is a refusal.
namespace keyweir {

// May block, and throws UserError.
using InjectionSource =
    std::function<kubernetes::Injection(const kubernetes::PodSettings&, const std::string& name_space)>;

// Injects a new pod, or a new ephemeral container.
Json mutate_pod(const Json& review, const InjectionSource& source);
// Judges the pod as all the cluster's webhooks have left it, and any later change to it.
Json validate_pod(const Json& review);

}  // namespace keyweir
