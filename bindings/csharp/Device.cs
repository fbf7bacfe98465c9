using static Impasto.Native;

namespace Impasto
{
    /// <summary>The CPU or a GPU. Threads may share it.</summary>
    public sealed class Device : NativeObject
    {
        /// <param name="name">"auto", "cpu", "cuda[:N]" or "vulkan[:N]".</param>
        /// <param name="threads">The number of CPU threads, or 0 for one for each core.</param>
        public Device(string name = "auto", int threads = 0) => Check(impasto_device_open(name, threads, out handle));

        /// <summary>Why the machine's GPU is unused or slow, or an empty string.</summary>
        public string Note
        {
            get
            {
                string note = Text(impasto_device_note(this));
                System.GC.KeepAlive(this);
                return note;
            }
        }

        protected override bool ReleaseHandle()
        {
            impasto_device_release(handle);
            return true;
        }
    }

    internal sealed class Queue : NativeObject
    {
        internal Queue(Device device) => Check(impasto_queue_create(device, out handle));

        protected override bool ReleaseHandle()
        {
            impasto_queue_release(handle);
            return true;
        }
    }
}
