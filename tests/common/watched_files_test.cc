#include "common/hub/watched_files.h"

#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

class WatchedFilesTest : public testing::Test {
 protected:
  void SetUp() override {
    folder_.Write("config.json", "");
    path_ = folder_.Write("tokenizer.json", "old");
    ASSERT_OK_AND_ASSIGN(files_, WatchedFiles::Open(folder_.path(), "main"));
    ASSERT_OK(files_->Find("tokenizer.json"));
    ASSERT_OK(files_->Find("absent.json"));
    ASSERT_OK_AND_ASSIGN(version_, files_->Version());
  }

  void OverwriteKeepingTheTime(const std::string& bytes) const {
    const fs::file_time_type time = fs::last_write_time(path_);
    folder_.Write("tokenizer.json", bytes);
    fs::last_write_time(path_, time);
  }

  TempFolder folder_;
  fs::path path_;
  std::unique_ptr<WatchedFiles> files_;
  ModelVersion version_;
};

TEST_F(WatchedFilesTest, HashesTheFilesThatWereHandedOut) {
  EXPECT_EQ(version_.commit, "");
  EXPECT_EQ(version_.file_hashes.size(), 2);
  // XXH3-128 of nothing, from xxHash's own test vectors.
  EXPECT_EQ(version_.file_hashes["config.json"],
            "99aa06d3014798d86001c324468d497f");
}

TEST_F(WatchedFilesTest, NamesAFileThatWasWrittenOrRemoved) {
  folder_.Write("tokenizer.json", "longer");
  EXPECT_TRUE(
      FailsWith(files_->CheckUnchanged(version_), "tokenizer.json changed"));
  fs::remove(path_);
  EXPECT_TRUE(
      FailsWith(files_->CheckUnchanged(version_), "tokenizer.json changed"));
}

TEST_F(WatchedFilesTest, NamesAFileThatHasAppeared) {
  folder_.Write("never_asked_for.json", "{}");
  EXPECT_OK(files_->CheckUnchanged(version_));
  folder_.Write("absent.json", "{}");
  EXPECT_TRUE(
      FailsWith(files_->CheckUnchanged(version_), "absent.json changed"));
}

TEST_F(WatchedFilesTest, ContentsDecideWhereSizeAndTimeAreTheSame) {
  OverwriteKeepingTheTime("old");
  EXPECT_OK(files_->CheckUnchanged(version_));
  OverwriteKeepingTheTime("new");
  EXPECT_TRUE(FailsWith(files_->CheckUnchanged(version_), "changed while"));
}

}  // namespace
}  // namespace quire
