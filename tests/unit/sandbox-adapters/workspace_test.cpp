#include <fcntl.h>

#include <random>

#include "sandbox-adapters/workspace/baseline.hpp"
#include "sandbox-adapters/workspace/classify.hpp"
#include "sandbox-adapters/workspace/files/replace.hpp"
#include "sandbox-adapters/workspace/reconcile.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace keyweir::workspace {
namespace {

FileVersion version_numbered(unsigned number) {
  return number == 0 ? FileVersion() : FileVersion{FileKind::file, content_id(std::to_string(number)), 0644};
}

// The model knows who has written since the two last agreed, where the reconciler sees only versions.
TEST_CASE("the reconciler follows a model that watches each write, with kills before the baseline is saved") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    PathVersions path;
    unsigned last = 0;
    bool host_wrote = false;
    bool box_wrote = false;
    bool was_killed = false;
    for (int step = 0; step < 60; ++step) {
      if (random() % 3 == 0) std::tie(path.host, host_wrote) = std::pair(version_numbered(++last), true);
      if (random() % 3 == 0) std::tie(path.box, box_wrote) = std::pair(version_numbered(++last), true);
      path.offered = path.host;
      const Resolution resolution = reconcile(path);
      const Resolution modelled = host_wrote ? (box_wrote ? Resolution::conflict : Resolution::copy_in)
                                             : (box_wrote ? Resolution::copy_out : Resolution::agree);
      // After a kill it may doubt, but it never replaces a version that the other side has not seen.
      REQUIRE((resolution == modelled ||
               (was_killed && resolution == Resolution::conflict && modelled != Resolution::agree)));
      if (resolution == Resolution::conflict && random() % 2 == 0) continue;
      resolution == Resolution::copy_out ? path.host = path.box : path.box = path.host;
      host_wrote = box_wrote = false;
      was_killed = random() % 5 == 0;
      if (!was_killed) path.host_base = path.box_base = path.host;
    }
  }
}

TEST_CASE("whatever the five versions, a side that has changed is never overwritten") {
  for (unsigned code = 0; code < 4 * 4 * 4 * 4 * 4; ++code) {
    const auto at = [&](unsigned place) { return version_numbered(code >> (2 * place) & 3); };
    const PathVersions path{at(0), at(1), at(2), at(3), at(4)};
    const Resolution resolution = reconcile(path);
    if (resolution == Resolution::copy_in) REQUIRE(path.box == path.box_base);
    if (resolution == Resolution::copy_out)
      REQUIRE((path.host == path.host_base && path.box != path.box_base));
    if (resolution == Resolution::agree) REQUIRE((path.box == path.offered || path.box == path.host));
  }
}

TEST_CASE("a baseline that is cut anywhere opens as some earlier state") {
  const ScratchFolder folder;
  const Path file = folder.path() / "baseline";
  Baseline written(file);
  for (std::int64_t number = 1; number <= 5; ++number) {
    written.put("a/" + std::to_string(number), {{{.size = number}}, {}});
    written.set_note("last", std::to_string(number));
    written.save();
  }
  const std::string log = or_throw(read_file(file));
  std::size_t most = 0;
  for (std::size_t size = 0; size <= log.size(); size += size + 7 > log.size() ? 1 : 7) {
    Tree(folder.path()).write("baseline", log.substr(0, size));
    Baseline read(file);
    read.refresh();
    std::size_t count = 0;
    read.for_each([&](const std::string& path, const PathRecord& record) {
      REQUIRE(path == "a/" + std::to_string(++count));
      REQUIRE(record.host.stat.size == static_cast<std::int64_t>(count));
    });
    REQUIRE(count >= std::exchange(most, count));
    read.set_note("more", "x");
    read.save();
    Baseline again(file);
    again.refresh();
    REQUIRE(again.note("more") == "x");
  }
  CHECK(most == 5);
}

TEST_CASE("a file that was saved after it was looked at is not replaced") {
  const ScratchFolder folder;
  const Tree tree(folder.path());
  tree.write("file", "first");
  const FileStat seen = tree.stat("file");
  tree.write("file", "saved meanwhile");
  for (const FileStat& expected : {seen, FileStat()}) {
    CHECK_THROWS_AS(
        replace_file(tree, "file", expected, NewContent::of_text("box", 0644), folder.path() / "slot"),
        ChangedMeanwhile);
    CHECK(tree.read("file") == "saved meanwhile");
  }
  replace_file(tree, "file", tree.stat("file"), NewContent::of_text("box", 0644), folder.path() / "slot");
  CHECK((tree.read("file") == "box" && tree.read("slot") == "saved meanwhile"));
}

TEST_CASE("a held name is held in any spelling that a file system takes for it, at any depth") {
  const MirrorRules rules{.folder = "/work", .in_box = "/work"};
  const PathClasses classes(rules);
  std::mt19937 random(3);
  const std::array<std::string, 6> names{
      "mise.toml", "lefthook.yaml", "keyweir.yaml", "compose.override.yaml", ".vscode", ".git"};
  for (int round = 0; round < 2000; ++round) {
    const std::string& name = names.at(random() % names.size());
    std::string path = random() % 2 == 0 ? "" : "src/app/";
    for (const char c : name)
      path +=
          (random() % 2 == 0 ? to_upper({&c, 1}) : std::string(1, c)) + (random() % 9 == 0 ? "\u200C" : "");
    path += std::array{"", ".", " ", "/inner"}.at(random() % 4);
    CAPTURE(path);
    REQUIRE(classes.hold_of({path}) == (name == ".git" ? HoldKind::repository : HoldKind::obeyed));
  }
  for (const char* path : {"src/main.c", ".github/workflows/ci.yml", "a/.gitignore", "promise.toml"})
    CHECK(classes.hold_of({path}) == HoldKind::none);
}

}  // namespace
}  // namespace keyweir::workspace
