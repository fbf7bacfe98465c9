// Uses the C# binding as a program would. The first argument names a case of test_csharp.py, and the second the device.
using System;
using System.IO;
using Impasto;

static class CSharpUser
{
    static readonly Frame Input = new Frame(37, 22, Layout.Rgb);
    static Device device;
    static byte[] pixels;

    static void Main(string[] arguments)
    {
        device = new Device(arguments[1]);
        pixels = File.ReadAllBytes("in.raw");
        typeof(CSharpUser).GetMethod(arguments[0]).Invoke(null, null);
    }

    public static void Frames()
    {
        Filter filter;
        using (var model = new Model("modèle.onnx"))
        using (var options = new Options().Set("wrap", true).Set("range", 0, 1).Set("precision", "fp32"))
            filter = new Filter(model, device, options);
        filter.Set("hue", 0.2);
        Frame result = filter.ResultFor(Input);
        var whole = new byte[result.ByteCount];
        filter.Run(Input, pixels, result, whole);
        File.WriteAllBytes("whole.raw", whole);

        var sliced = new byte[result.ByteCount];
        filter.Prepare(Input, result, inSlices: true);
        filter.Start(Input, pixels, result, sliced);
        GC.Collect();  // This would move a result that is not pinned.
        while (!filter.Advance(0.05)) { }
        filter.Finish();
        File.WriteAllBytes("sliced.raw", sliced);
    }

    public static void Tensors()
    {
        var model = new Model(File.ReadAllBytes("masked.onnx"));
        foreach (TensorInfo input in model.Inputs) Console.WriteLine($"{input.Name} {input.Type} {string.Join(",", input.Shape)}");
        var session = new Session(model, device);
        Tensor[] inputs = { new Tensor("mask", ElementType.Float32, 1, 1, 1, 2), new Tensor("x", ElementType.Float32, 1, 3, 1, 2) };
        new float[] { 0, 3 }.CopyTo(inputs[0].AsSpan<float>());
        new float[] { 1, 2, 3, 4, 5, 0 }.CopyTo(inputs[1].AsSpan<float>());
        Tensor[] outputs = session.Prepare(inputs);
        session.Run(inputs, outputs);
        Console.WriteLine($"{outputs[0].Name} {string.Join(",", outputs[0].AsSpan<float>().ToArray())}");

        var mask = new Tensor("mask", ElementType.UInt8, Input.Height, Input.Width, 1);
        var filter = new Filter(model, device, new Options().Set("set", mask));
        mask.AsSpan<byte>().Fill(255);
        filter.Set("set", mask);
        var white = new byte[pixels.Length];
        filter.Run(Input, pixels, Input, white);
        Console.WriteLine($"{Array.TrueForAll(white, sample => sample == 255)} {filter.Notes[0]}");
    }

    public static void Allocations()
    {
        var model = new Model("upscale2x");
        var filter = new Filter(model, device);
        var session = new Session(model, device);
        Frame result = filter.ResultFor(Input);
        var big = new byte[result.ByteCount];
        Tensor[] inputs = { new Tensor("input", ElementType.Float32, 1, 3, 8, 8) };
        Tensor[] outputs = session.Prepare(inputs);
        long before = 0;
        for (int frame = 0; frame <= 20; ++frame)
        {
            if (frame == 1) before = GC.GetAllocatedBytesForCurrentThread();
            filter.Set("hue", 0.01 * (frame + 1));
            filter.Run(Input, pixels, result, big);
            filter.Start(Input, pixels, result, big);
            filter.Advance(0.1);
            filter.Finish();
            session.Run(inputs, outputs);
        }
        long inFrames = GC.GetAllocatedBytesForCurrentThread() - before;
        GC.KeepAlive(new byte[1000]);
        Console.WriteLine($"{inFrames} {GC.GetAllocatedBytesForCurrentThread() - before}");
    }

    public static void Errors()
    {
        var filter = new Filter(new Model("upscale2x"), device);
        Report(() => new Model("absent-é.onnx"));
        Report(() => new Options().Set("scale", "big"));
        Report(() => filter.Run(Input, pixels, filter.ResultFor(Input), pixels));
        Report(() => filter.Finish());
        filter.Dispose();
        Report(() => filter.Reset());
    }

    static void Report(Action action)
    {
        try
        {
            action();
        }
        catch (Exception error)
        {
            Console.WriteLine($"{error.GetType().Name}: {error.Message.Split('\n')[0]}");
        }
    }
}
