using System;
using System.Runtime.InteropServices;
using static Impasto.Native;

namespace Impasto
{
    // These enumerations are those of impasto.h, which explains their members.

    public enum ElementType { Float32, Float16, Float64, Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64 }

    public enum Layout { Grey, GreyAlpha, Rg, Rgb, Rgba, Bgra, RgbPlanes, Yuv, Yuva, YuvPairs, Rgb10A2, R11G11B10 }

    public enum MemoryKind { Host, Device, CudaArray }

    [Flags]
    public enum FrameFlags { None = 0, Linear = 1, Limited = 2, Opaque = 4, BottomUp = 8, Premultiplied = 16 }

    /// <summary>Describes a picture, as ImpastoFrame does. The planes are needed only for native memory.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public unsafe struct Frame
    {
        public int Width, Height;
        public Layout Layout;
        public ElementType Type;
        public IntPtr Plane0, Plane1, Plane2, Plane3;
        /// <summary>The bytes from one row to the next, or 0 for tightly packed rows.</summary>
        public UIntPtr Pitch0, Pitch1, Pitch2, Pitch3;
        public MemoryKind Memory;
        public FrameFlags Flags;
        public int Bits, Matrix, ChromaWidth, ChromaHeight;

        public Frame(int width, int height, Layout layout = Layout.Rgba, ElementType type = ElementType.UInt8,
                     FrameFlags flags = FrameFlags.None) : this()
        {
            Width = width;
            Height = height;
            Layout = layout;
            Type = type;
            Flags = flags;
        }

        /// <summary>The size of a span that holds all planes, one after another.</summary>
        public int ByteCount => checked((int)Measure(null));

        /// <summary>Returns this frame with its planes in pinned memory. Throws if they do not fit.</summary>
        internal Frame In(byte* memory, int length)
        {
            UIntPtr* offsets = stackalloc UIntPtr[4];
            ulong needed = Measure(offsets);
            if (needed > (ulong)length)
                throw new ArgumentException($"a frame of {Width}x{Height} needs {needed} bytes, and its span has {length}");
            Frame placed = this;
            placed.Memory = MemoryKind.Host;
            for (int i = 0; i < 4; ++i) (&placed.Plane0)[i] = (IntPtr)(memory + (ulong)offsets[i]);
            return placed;
        }

        ulong Measure(UIntPtr* offsets)
        {
            Check(impasto_frame_measure(ref this, offsets, out UIntPtr bytes));
            return (ulong)bytes;
        }
    }
}
