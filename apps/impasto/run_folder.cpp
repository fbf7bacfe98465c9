// Pictures are read ahead and written behind on other threads, while the model runs.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>
#include <new>
#include <set>

#include "folder_plan.h"
#include "impasto/error.h"
#include "platform/console.h"
#include "progress.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {
namespace {

/// Tells whether results have an alpha that their pictures lack.
bool cuts_out(const Effect& session) {
  const Texture opaque_frame{{Layout::Rgb}, {1, 1}};
  return session.result_for(opaque_frame).format.layout == Layout::Rgba;
}

namespace fs = std::filesystem;

using Task = FolderPlan::Task;

class FolderRun {
 public:
  explicit FolderRun(const Run& run)
      : run_(run),
        command_(run.command),
        session_(make_effect(run)),
        // A GPU outruns a codec many times over, and leaves the cores to it.
        depth_(run.device.is_gpu() ? std::clamp(run.device.threads() / 2, 1, 8) : 1),
        launch_(run.device.threads() > 1 ? std::launch::async : std::launch::deferred) {}

  void run() {
    plan_tasks();
    catch_interruptions();
    for (std::size_t next = 0, read = 0; next < tasks_.size() && interruption() == 0; ++next) {
      for (; read < std::min(tasks_.size(), next + 1 + depth_); ++read)
        reads_.push_back(std::async(launch_, read_whole_picture, tasks_[read].input));
      attempt(tasks_[next], [&] { start_writing(tasks_[next], run_model(tasks_[next])); });
      while (writes_.size() > depth_) finish_write();
      bar_.show(static_cast<std::int64_t>(next + 1),
                static_cast<double>(next + 1) / static_cast<double>(tasks_.size()));
    }
    while (!writes_.empty()) finish_write();
    report();
  }

 private:
  struct Write {
    const Task* task;
    std::future<std::vector<std::string>> losses;
  };

  void plan_tasks() {
    FolderPlan plan = plan_folder(command_, cuts_out(session_), run_.inputs);
    std::ranges::for_each(plan.skipped, tell);
    for (const std::string& failure : plan.failures) complain(failure);
    tasks_ = std::move(plan.tasks);
    skipped_ = plan.done_before;
    ignored_ = std::ssize(plan.skipped);
  }

  Picture run_model(const Task& task) {
    std::future<Picture> read = std::move(reads_.front());
    reads_.pop_front();
    const Picture picture = read.get();
    try {
      std::vector<std::string> remarks;
      Picture result = run_picture(run_, session_, picture, remarks);
      tell_once(remarks);
      return result;
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", task.input.string(), error.what()));
    }
  }

  /// Only the file system knows whether two names are one, and only once one of the files is there.
  void spare_namesakes(const Task& task) {
    for (const fs::path& other : task.namesakes) {
      while (!writes_.empty()) finish_write();
      if (std::error_code missing; fs::equivalent(task.output, other, missing)) {
        throw Error(fmt::format("cannot write {} for {}: that would replace the result {}",
                                task.output.string(), task.input.string(), other.string()));
      }
    }
  }

  void start_writing(const Task& task, Picture result) {
    spare_namesakes(task);
    const auto write = [&task, picture = std::move(result), quality = command_.video.quality] {
      std::error_code shows_when_writing;
      fs::create_directories(task.output.parent_path(), shows_when_writing);
      std::vector<std::string> losses = write_result(task.input, task.output, picture, quality);
      for (std::string& loss : losses) loss = fmt::format("{}: {}", task.input.string(), loss);
      return losses;
    };
    writes_.push_back({&task, std::async(launch_, write)});
  }

  void finish_write() {
    attempt(*writes_.front().task, [&] {
      tell_once(writes_.front().losses.get());
      ++written_;
    });
    writes_.pop_front();
  }

  template <class Action>
  void attempt(const Task& task, const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      complain(error.what());
    } catch (const std::bad_alloc&) {
      complain(task.input.string() + ": not enough memory");
    }
  }

  void complain(const std::string& cause) {
    bar_.clear();
    tell(cause);
    ++failed_;
  }

  void tell_once(const std::vector<std::string>& remarks) {
    for (const std::string& remark : remarks) {
      if (!told_.insert(remark).second) continue;
      bar_.clear();
      tell(remark);
    }
  }

  void report() {
    std::string text =
        fmt::format("wrote {} picture{} to {}", written_, written_ == 1 ? "" : "s", command_.output.string());
    if (skipped_ > 0) text += fmt::format("; skipped {} done before", skipped_);
    if (ignored_ > 0) text += fmt::format("; ignored {} other file{}", ignored_, ignored_ == 1 ? "" : "s");
    if (failed_ > 0) text += fmt::format("; {} failed", failed_);
    if (interruption() != 0) text += "; interrupted, and --skip-done goes on from here";
    bar_.clear();
    tell(text);
    if (interruption() != 0) throw Exit{128 + interruption()};
    if (failed_ > 0) throw Exit{};
  }

  const Run& run_;
  const RunCommand& command_;
  Effect session_;
  std::size_t depth_;
  std::launch launch_;  ///< With one thread, files are read and written when their turn comes.
  std::vector<Task> tasks_;
  std::deque<std::future<Picture>> reads_;
  std::deque<Write> writes_;
  ProgressBar bar_{"pictures"};
  std::set<std::string> told_;
  std::int64_t written_ = 0;
  std::int64_t skipped_ = 0;
  std::int64_t ignored_ = 0;
  std::int64_t failed_ = 0;
};

}  // namespace

void run_folder(const Run& run) { FolderRun(run).run(); }

}  // namespace impasto::cli
