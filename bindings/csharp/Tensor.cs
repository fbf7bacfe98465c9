using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text;

namespace Impasto
{
    public class TensorInfo
    {
        public TensorInfo(string name, ElementType type, params long[] shape)
        {
            if (shape.Length > TensorDescription.MaxRank)
                throw new ArgumentException($"a tensor has at most {TensorDescription.MaxRank} axes");
            Name = name;
            Type = type;
            Shape = Array.AsReadOnly((long[])shape.Clone());
        }

        public string Name { get; }
        public ElementType Type { get; }
        public IReadOnlyList<long> Shape { get; }
    }

    /// <summary>A dense, row-major tensor in managed memory, which starts as zeros.</summary>
    public sealed class Tensor : TensorInfo
    {
        static readonly int[] ElementSizes = { 4, 2, 8, 1, 1, 2, 4, 8, 1, 2, 4, 8 };

        /// <summary>The elements, and after them the name in UTF-8, so that one pin serves both.</summary>
        readonly byte[] storage;
        readonly int byteCount;

        public Tensor(string name, ElementType type, params long[] shape) : base(name, type, shape)
        {
            if (shape.Any(extent => extent < 0)) throw new ArgumentException($"{name} has a negative extent");
            byteCount = checked((int)shape.Aggregate((long)ElementSizes[(int)type], (bytes, extent) => checked(bytes * extent)));
            storage = new byte[checked(byteCount + Encoding.UTF8.GetByteCount(name) + 1)];
            Encoding.UTF8.GetBytes(name, 0, name.Length, storage, byteCount);
        }

        public Span<T> AsSpan<T>() where T : struct => MemoryMarshal.Cast<byte, T>(new Span<byte>(storage, 0, byteCount));

        internal unsafe PinnedTensor Pin()
        {
            var pin = GCHandle.Alloc(storage, GCHandleType.Pinned);
            IntPtr data = pin.AddrOfPinnedObject();
            var description = new TensorDescription { Name = data + byteCount, Type = Type, Rank = Shape.Count, Data = data };
            for (int i = 0; i < Shape.Count; ++i) description.Shape[i] = Shape[i];
            return new PinnedTensor { Handle = pin, Description = description };
        }
    }

    internal struct PinnedTensor : IDisposable
    {
        internal GCHandle Handle;
        internal TensorDescription Description;

        public void Dispose() => Handle.Free();
    }

    /// <summary>ImpastoTensor.</summary>
    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct TensorDescription
    {
        internal const int MaxRank = 8;

        internal IntPtr Name;
        internal ElementType Type;
        internal int Rank;
        internal fixed long Shape[MaxRank];
        internal IntPtr Data;
        internal MemoryKind Memory;

        internal TensorInfo ToInfo()
        {
            fixed (long* extents = Shape)
                return new TensorInfo(Native.Text(Name), Type, new Span<long>(extents, Rank).ToArray());
        }
    }
}
