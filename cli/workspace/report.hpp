#pragma once

#include <string>
#include <vector>

#include "sandbox-adapters/workspace/mirror_set.hpp"

// What waits in a box's mirrors, and what a run has changed, for a person or a program to read.
namespace keyweir {

struct WaitingChange {
  workspace::Mirror* mirror;
  std::string inner;  // from the top of its mirror
  std::string path;   // from the workspace
  workspace::Waiting waiting;
  std::size_t files = 1;  // more for a dependency folder, which stands for all in it
};

std::string path_from_workspace(const workspace::StoredBox& box, const workspace::Mirror& mirror,
                                std::string_view inner);
// As of each mirror's last pass.
std::vector<WaitingChange> waiting_changes(workspace::MirrorSet& mirrors);

// On stdout. Both throw UserError.
void print_diffs(const std::vector<WaitingChange>& changes);
void print_as_json(const std::vector<WaitingChange>& changes);
// The first few, one on each line, for stderr.
std::string waiting_lines(const std::vector<WaitingChange>& changes);

// `keyweir COMMAND`, with what it takes to reach this box.
std::string command_for(const workspace::StoredBox& box, std::string_view command);
std::string count_of(std::size_t count, std::string_view noun);
// A box's text for a terminal: any language's letters pass, but nothing that moves, hides or reorders text.
std::string terminal_text(std::string_view text);

}  // namespace keyweir
