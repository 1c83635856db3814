import { expect, test, vi } from "vitest";

import { type Answer, Connection, oncePerPage } from "../src/view/connection";
import { settle } from "./support";

function connect() {
  const sent: Record<string, unknown>[] = [];
  const changed = vi.fn();
  const saved = { revision: 3, title: "k", log: "old" };
  const connection = new Connection((message) => sent.push({ ...message }), changed, saved, true);
  const reply = (index: number, answer: Answer = {}) => {
    connection.receive({ type: "reply", request: String(sent[index].request), answer });
    return settle();
  };
  const patch = (base: number) =>
    connection.receive({ type: "patch", base, changes: { revision: base + 1, log: "new" } });
  return { connection, sent, changed, reply, patch };
}

test("a patch on the current revision replaces only its own fields", () => {
  const { changed, sent, patch } = connect();
  patch(3);
  expect(changed.mock.calls).toEqual([[{ revision: 4, title: "k", log: "new" }]]);
  expect(sent).toEqual([]);
});

test("an old patch or payload is ignored", () => {
  const { connection, changed, sent, patch } = connect();
  patch(2);
  connection.receive({ type: "payload", payload: { revision: 3 } });
  expect(changed).not.toHaveBeenCalled();
  expect(sent).toEqual([]);
});

test("missed patches cause one request for the whole payload", () => {
  const { changed, sent, patch } = connect();
  patch(5);
  patch(6);
  expect(changed).not.toHaveBeenCalled();
  expect(sent).toMatchObject([{ type: "hello", revision: 3, extension: true }]);
});

test("it asks again until the payload is as new as the newest patch", async () => {
  const { connection, sent, reply, patch } = connect();
  patch(6);
  connection.receive({ type: "payload", payload: { revision: 6 } });
  await reply(0);
  connection.receive({ type: "payload", payload: { revision: 7 } });
  await reply(1);
  expect(sent.map((message) => message.revision)).toEqual([3, 6]);
});

test("it stops asking after an error", async () => {
  const { sent, reply, patch } = connect();
  patch(6);
  await reply(0, { error: "failed" });
  expect(sent).toHaveLength(1);
});

test("replies find their requests in any order, and another view's are ignored", async () => {
  const { connection, reply } = connect();
  const answers = Promise.all([connection.request({}), connection.request({})]);
  connection.receive({ type: "reply", request: "another view's", answer: { text: "no" } });
  await reply(1, { text: "second" });
  await reply(0, { text: "first" });
  expect(await answers).toEqual([{ text: "first" }, { text: "second" }]);
});

test("closing answers pending requests, and later ones are not sent", async () => {
  const { connection, sent } = connect();
  const pending = connection.request({});
  connection.close();
  expect([await pending, await connection.request({})]).toEqual([{}, {}]);
  expect(sent).toHaveLength(1);
});

test("oncePerPage shares a result and forgets a failure", async () => {
  const load = vi.fn().mockRejectedValueOnce(new Error("offline")).mockResolvedValue("library");
  await expect(oncePerPage("test", load)).rejects.toThrow("offline");
  expect([await oncePerPage("test", load), await oncePerPage("test", load)]).toEqual(["library", "library"]);
  expect(load).toHaveBeenCalledTimes(2);
});
