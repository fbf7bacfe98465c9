// `impasto run` on a folder. Other threads prefetch and decode the inputs and encode the results, while the
// model runs.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>
#include <new>
#include <set>

#include "folder_plan.h"
#include "impasto/error.h"
#include "platform/console.h"
#include "platform/file_system.h"
#include "progress.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {
namespace {

/// Returns whether the effect adds an alpha channel to opaque pictures.
bool adds_alpha(const Effect& effect) {
  const Texture opaque_frame{{Layout::Rgb}, {1, 1}};
  return effect.result_for(opaque_frame).format.layout == Layout::Rgba;
}

namespace fs = std::filesystem;

using Task = FolderPlan::Task;

class FolderRun {
 public:
  explicit FolderRun(const RunContext& context)
      : context_(context),
        command_(context.command),
        // A GPU is many times faster than a codec, and leaves the cores free to run several at once.
        queue_depth_(context.device.is_gpu() ? std::clamp(context.device.threads() / 2, 1, 8) : 1),
        launch_(context.device.threads() > 1 ? std::launch::async : std::launch::deferred) {}

  void run() {
    plan_tasks();
    catch_interruptions();
    for (std::size_t next = 0, read = 0; next < tasks_.size() && interruption() == 0; ++next) {
      for (; read < std::min(tasks_.size(), next + 1 + queue_depth_); ++read)
        reads_.push_back(std::async(launch_, read_whole_picture, tasks_[read].input));
      attempt(tasks_[next], [&] { start_writing(tasks_[next], run_model(tasks_[next])); });
      while (writes_.size() > queue_depth_) finish_write();
      bar_.show(static_cast<std::int64_t>(next + 1),
                static_cast<double>(next + 1) / static_cast<double>(tasks_.size()));
    }
    while (!writes_.empty()) finish_write();
    effect_.reset();
    bar_.clear();
    for (const Task& video : videos_) {
      if (interruption() == 0) attempt(video, [&] { process_video(video); });
    }
    report();
  }

 private:
  struct Write {
    const Task* task;
    std::future<std::vector<std::string>> warnings;
  };

  Effect& effect() { return effect_ ? *effect_ : effect_.emplace(make_effect(context_)); }

  void plan_tasks() {
    FolderPlan plan = plan_folder(command_, [&] { return adds_alpha(effect()); }, context_.inputs);
    if (!plan.pictures.empty()) effect();  // A model that is unfit fails here, and not once for each picture.
    std::ranges::for_each(plan.skipped, log_message);
    for (const std::string& failure : plan.failures) report_failure(failure);
    tasks_ = std::move(plan.pictures);
    videos_ = std::move(plan.videos);
    skipped_ = plan.done_before;
    ignored_ = std::ssize(plan.skipped);
  }

  Picture run_model(const Task& task) {
    std::future<Picture> read = std::move(reads_.front());
    reads_.pop_front();
    const Picture picture = read.get();
    try {
      std::vector<std::string> notes;
      Picture result = run_picture(context_, effect(), picture, notes);
      log_once(notes);
      return result;
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", task.input.string(), error.what()));
    }
  }

  /// Throws if the output is the same file as an earlier one whose name differs only in case. Only the file
  /// system can tell, and only once the earlier file is written.
  void check_case_collisions(const Task& task) {
    for (const fs::path& other : task.case_variants) {
      while (!writes_.empty()) finish_write();
      if (is_same_file(task.output, other)) {
        throw Error(fmt::format("cannot write {} for {}: that would replace the result {}",
                                task.output.string(), task.input.string(), other.string()));
      }
    }
  }

  void start_writing(const Task& task, Picture result) {
    check_case_collisions(task);
    const auto write = [&task, picture = std::move(result), quality = command_.video.quality] {
      std::error_code ignored_error;
      fs::create_directories(task.output.parent_path(), ignored_error);
      std::vector<std::string> warnings = write_result(task.input, task.output, picture, quality);
      for (std::string& warning : warnings) warning = fmt::format("{}: {}", task.input.string(), warning);
      return warnings;
    };
    writes_.push_back({&task, std::async(launch_, write)});
  }

  void process_video(const Task& task) try {
    check_case_collisions(task);
    std::error_code reported_below;
    fs::create_directories(task.output.parent_path(), reported_below);
    const bool is_complete = run_one_video(context_, task.input, task.output, /*is_in_folder=*/true);
    written_videos_ += is_complete ? 1 : 0;
    failed_ += !is_complete && interruption() == 0 ? 1 : 0;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", task.input.string(), error.what()));
  }

  void finish_write() {
    attempt(*writes_.front().task, [&] {
      log_once(writes_.front().warnings.get());
      ++written_;
    });
    writes_.pop_front();
  }

  template <class Action>
  void attempt(const Task& task, const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      report_failure(error.what());
    } catch (const std::bad_alloc&) {
      report_failure(task.input.string() + ": not enough memory");
    }
  }

  void report_failure(const std::string& cause) {
    bar_.clear();
    log_message(cause);
    ++failed_;
  }

  void log_once(const std::vector<std::string>& notes) {
    for (const std::string& note : notes) {
      if (!logged_.insert(note).second) continue;
      bar_.clear();
      log_message(note);
    }
  }

  void report() {
    const auto counted = [](std::int64_t count, const char* noun) {
      return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
    };
    std::string what = counted(written_, "picture");
    if (!videos_.empty()) what = (tasks_.empty() ? "" : what + " and ") + counted(written_videos_, "video");
    std::string text = fmt::format("wrote {} to {}", what, command_.output.string());
    if (skipped_ > 0) text += fmt::format("; skipped {} done before", skipped_);
    if (ignored_ > 0) text += "; ignored " + counted(ignored_, "other file");
    if (failed_ > 0) text += fmt::format("; {} failed", failed_);
    if (interruption() != 0)
      text += fmt::format("; interrupted, and {} goes on from here",
                          command_.resumes ? "--resume" : "--skip-done");
    bar_.clear();
    log_message(text);
    if (interruption() != 0) throw Exit{128 + interruption()};
    if (failed_ > 0) throw Exit{};
  }

  const RunContext& context_;
  const RunCommand& command_;
  std::optional<Effect> effect_;  ///< It runs the pictures, so a folder of videos has none.
  std::size_t queue_depth_;
  std::launch launch_;  ///< With one thread, reads and writes are deferred and run on the calling thread.
  std::vector<Task> tasks_;  ///< The pictures.
  std::vector<Task> videos_;
  std::deque<std::future<Picture>> reads_;
  std::deque<Write> writes_;
  ProgressBar bar_{"pictures"};
  std::set<std::string> logged_;
  std::int64_t written_ = 0;
  std::int64_t written_videos_ = 0;
  std::int64_t skipped_ = 0;
  std::int64_t ignored_ = 0;
  std::int64_t failed_ = 0;
};

}  // namespace

void run_folder(const RunContext& context) { FolderRun(context).run(); }

}  // namespace impasto::cli
