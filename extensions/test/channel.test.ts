import { expect, test, vi } from "vitest";

import { Channel } from "../src/lab/channel";
import { settle } from "./support";

/** The part of Lumino's `Signal` that the channel uses. */
function signal() {
  const slots = new Map<Function, unknown>();
  return {
    slots,
    connect: (slot: Function, receiver: unknown) => slots.set(slot, receiver),
    disconnect: (slot: Function) => slots.delete(slot),
    emit: (value?: unknown) => slots.forEach((receiver, slot) => slot.call(receiver, null, value)),
  };
}

function open(comms: object | Error = { ours: {} }) {
  const kernel = {
    status: "idle",
    clientId: "client",
    requestCommInfo: async () =>
      comms instanceof Error ? Promise.reject(comms) : { content: { status: "ok", comms } },
    sendShellMessage: vi.fn((_: unknown) => ({ done: Promise.resolve() })),
  };
  const signals = {
    iopubMessage: signal(),
    statusChanged: signal(),
    kernelChanged: signal(),
    connectionStatusChanged: signal(),
  };
  const events = { message: vi.fn(), opened: vi.fn(), broken: vi.fn(), closed: vi.fn() };
  const channel = new Channel({ ...signals, session: { kernel } } as never, "ours", events);
  const publish = (msg_type: string, comm_id: string, data?: object) =>
    signals.iopubMessage.emit({ header: { msg_type }, content: { comm_id, data } });
  const counts = () => [events.opened.mock.calls.length, events.closed.mock.calls.length];
  return { channel, kernel, signals, events, publish, counts };
}

test.each([
  ["opens if the kernel has the widget", { ours: {} }, [1, 0]],
  ["closes if the kernel lacks the widget", { other: {} }, [0, 1]],
  ["closes if the kernel does not answer", new Error("gone"), [0, 1]],
])("it %s", async (_, comms, expected) => {
  const { counts } = open(comms);
  await settle();
  expect(counts()).toEqual(expected);
});

test("only this widget's custom messages pass, and the first opens the channel early", async () => {
  const { events, publish, counts } = open();
  publish("comm_msg", "other", { method: "custom", content: { type: "payload" } });
  publish("comm_msg", "ours", { method: "update", content: { type: "payload" } });
  expect(counts()).toEqual([0, 0]);
  publish("comm_msg", "ours", { method: "custom", content: { type: "patch" } });
  expect(counts()).toEqual([1, 0]);
  await settle();
  expect(counts()).toEqual([1, 0]);
  expect(events.message.mock.calls).toEqual([[{ type: "patch" }]]);
});

test("a request is sent as the widget's custom message", () => {
  const { channel, kernel } = open();
  channel.send({ type: "hello" });
  expect(kernel.sendShellMessage.mock.calls[0][0]).toMatchObject({
    header: { msg_type: "comm_msg", session: "client" },
    content: { comm_id: "ours", data: { method: "custom", content: { type: "hello" } } },
  });
});

test.each<[string, (opened: ReturnType<typeof open>) => void]>([
  ["a restart", ({ signals }) => signals.statusChanged.emit("restarting")],
  ["a change of kernel", ({ signals }) => signals.kernelChanged.emit({ oldValue: {} })],
  ["the comm's end", ({ publish }) => publish("comm_close", "ours")],
  ["sending to a dead kernel", ({ channel, kernel }) => ((kernel.status = "dead"), channel.send({}))],
])("%s closes it once, and leaves no listener", async (_, end) => {
  const opened = open();
  await settle();
  opened.signals.statusChanged.emit("busy");
  expect(opened.counts()).toEqual([1, 0]);
  end(opened);
  end(opened);
  expect(opened.counts()).toEqual([1, 1]);
  expect(Object.values(opened.signals).map(({ slots }) => slots.size)).toEqual([0, 0, 0, 0]);
});

test("a disposed channel reports nothing", async () => {
  const { channel, counts } = open();
  channel.dispose();
  await settle();
  expect(counts()).toEqual([0, 0]);
});

test("a break in the connection is reported, and the channel opens again after it", async () => {
  const { signals, events, counts } = open();
  await settle();
  signals.connectionStatusChanged.emit("connecting");
  expect(events.broken).toHaveBeenCalledOnce();
  signals.connectionStatusChanged.emit("connected");
  await settle();
  expect(counts()).toEqual([2, 0]);
});
