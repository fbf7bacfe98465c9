#include "train/data/image_dataset.h"

#include <algorithm>
#include <atomic>

#include "base/fail.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace impasto::train {

ImageDataset::ImageDataset(const Paths& files, Read read, int threads, std::vector<std::string>& notes)
    : read_(std::move(read)), entries_(files.size()) {
  const std::size_t budget = available_memory() / 3;
  std::atomic<std::size_t> bytes = 0;
  ThreadPool(threads).run(std::ssize(files), [&](std::int64_t index, int /*thread*/) {
    Entry& entry = entries_[index] = {files[index]};
    try {
      const Tensor pixels = read_(entry.file);
      if ((bytes += pixels.bytes().size()) <= budget) entry.pixels = pixels;
    } catch (const Error& error) {
      entry.failure = error.what();
    }
  });
  const auto has_failed = [](const Entry& entry) { return !entry.failure.empty(); };
  if (std::ranges::all_of(entries_, has_failed)) fail("no picture can be used: {}", entries_.at(0).failure);
  for (const Entry& entry : entries_) {
    if (has_failed(entry)) notes.push_back("skipped: " + entry.failure);
  }
  std::erase_if(entries_, has_failed);
  if (bytes > budget)
    notes.emplace_back("not all pictures fit the memory, so some are decoded again for each sample");
}

ImageDataset::ImageDataset(const std::vector<Tensor>& pictures) {
  for (const Tensor& pixels : pictures) entries_.push_back({.pixels = pixels});
}

}  // namespace impasto::train
