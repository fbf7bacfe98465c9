#include "picture_view.h"

#include <imgui.h>

#include <algorithm>
#include <cmath>

namespace impasto::viewer {
namespace {

struct Box {
  ImVec2 at(float across, float down) const { return {corner.x + across * size.x, corner.y + down * size.y}; }

  ImVec2 corner;
  ImVec2 size;
};

Box whole_window() { return {ImGui::GetCursorScreenPos(), ImGui::GetContentRegionAvail()}; }

/// Returns the largest box with the picture's aspect ratio, centred in `area`.
Box fitted(const Box& area, Size picture) {
  const ImVec2 size(static_cast<float>(picture.width), static_cast<float>(picture.height));
  const float scale =
      std::max(std::min(area.size.x / size.x, area.size.y / size.y), 1 / std::min(size.x, size.y));
  const ImVec2 centre = area.at(0.5F, 0.5F);
  return {{std::round(centre.x - scale * size.x / 2), std::round(centre.y - scale * size.y / 2)},
          {scale * size.x, scale * size.y}};
}

/// Draws the part of the image from `left` to `right`, which are fractions of its width.
void draw(const Image& image, const Box& box, float left = 0, float right = 1,
          ImDrawList& list = *ImGui::GetWindowDrawList()) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Dear ImGui takes a texture
  const auto texture = (ImTextureID)std::uintptr_t{image.name()};
  list.AddImage(texture, box.at(left, 0), box.at(right, 1), {left, 0}, {right, 1});
}

bool is_dragged(const Box& box, ImGuiButtonFlags buttons) {
  ImGui::SetCursorScreenPos(box.corner);
  ImGui::InvisibleButton("picture", box.size, buttons);
  return ImGui::IsItemActive();
}

}  // namespace

void show_split_view(const Image& frame, const Image& result, float& divider) {
  if (result.is_empty()) return;
  const Box box = fitted(whole_window(), result.size());
  if (is_dragged(box, ImGuiButtonFlags_MouseButtonLeft))
    divider = std::clamp((ImGui::GetMousePos().x - box.corner.x) / box.size.x, 0.0F, 1.0F);
  draw(frame, box, 0, divider);
  draw(result, box, divider, 1);
  ImDrawList& list = *ImGui::GetWindowDrawList();
  list.AddLine(box.at(divider, 0), box.at(divider, 1), IM_COL32_WHITE, 2);
  list.AddCircleFilled(box.at(divider, 0.5F), ImGui::GetFontSize() * 0.6F, IM_COL32_WHITE);
}

void show_clean(const Image& result, ImVec2 corner, ImVec2 size) {
  const Box area{corner, size};
  ImDrawList& list = *ImGui::GetBackgroundDrawList();
  list.PushClipRect(corner, area.at(1, 1));
  list.AddRectFilled(corner, area.at(1, 1), IM_COL32_BLACK);
  if (!result.is_empty()) draw(result, fitted(area, result.size()), 0, 1, list);
  list.PopClipRect();
}

bool show_pad(SketchPad& pad, const Image& canvas, const Image& result) {
  const Box area = whole_window();
  const ImVec2 half((area.size.x - ImGui::GetStyle().ItemSpacing.x) / 2, area.size.y);
  const Box box = fitted({area.corner, half}, canvas.size());
  draw(canvas, box);
  if (!result.is_empty())
    draw(result, fitted({{area.at(1, 0).x - half.x, area.corner.y}, half}, result.size()));
  if (!is_dragged(box, ImGuiButtonFlags_MouseButtonLeft | ImGuiButtonFlags_MouseButtonRight)) {
    if (ImGui::IsItemDeactivated()) pad.end_stroke();
    return ImGui::IsItemDeactivated();
  }
  const ImGuiIO& io = ImGui::GetIO();
  const bool begins = ImGui::IsItemActivated();
  if (!ImGui::IsMousePosValid() || (!begins && io.MouseDelta.x == 0 && io.MouseDelta.y == 0)) return false;
  const float scale = static_cast<float>(canvas.size().width) / box.size.x;
  const SketchPad::Point point{(io.MousePos.x - box.corner.x) * scale,
                               (io.MousePos.y - box.corner.y) * scale};
  begins ? pad.begin_stroke(point, io.KeyShift || io.MouseDown[ImGuiMouseButton_Right])
         : pad.extend_stroke(point);
  return true;
}

}  // namespace impasto::viewer
