/**
 * A widget's custom messages, straight over its comm.
 *
 * Bypassing the widget manager means that a saved panel never waits for it, and never makes it report a
 * model that ended with an earlier kernel.
 */

import type { ISessionContext } from "@jupyterlab/apputils";
import { type Kernel, KernelMessage } from "@jupyterlab/services";

import type { Message } from "../view/connection";

export interface ChannelEvents {
  message(message: Message): void;
  /** Also after each break. */
  opened(): void;
  /** The connection to the server is down. It may come back. */
  broken(): void;
  closed(): void;
}

export class Channel {
  private open = false;
  private disposed = false;

  constructor(
    private readonly session: ISessionContext,
    private readonly id: string,
    private readonly events: ChannelEvents,
  ) {
    session.iopubMessage.connect(this.receive, this);
    session.statusChanged.connect(this.statusChanged, this);
    session.kernelChanged.connect(this.kernelChanged, this);
    session.connectionStatusChanged.connect(this.connectionChanged, this);
    void this.find();
  }

  send(content: object): void {
    const kernel = this.session.session?.kernel;
    if (!kernel || kernel.status === "dead") return this.close();
    const message = KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
      msgType: "comm_msg",
      channel: "shell",
      session: kernel.clientId,
      username: kernel.username,
      content: { comm_id: this.id, data: { method: "custom", content: content as never } },
    });
    kernel.sendShellMessage(message, false, true).done.catch(() => this.close());
  }

  dispose(): void {
    this.disposed = true;
    this.session.iopubMessage.disconnect(this.receive, this);
    this.session.statusChanged.disconnect(this.statusChanged, this);
    this.session.kernelChanged.disconnect(this.kernelChanged, this);
    this.session.connectionStatusChanged.disconnect(this.connectionChanged, this);
  }

  /** Asks the kernel whether the widget still exists: after a reload it does, after a restart it does not. */
  private async find(): Promise<void> {
    try {
      await this.session.ready;
      const reply = await this.session.session?.kernel?.requestCommInfo({ target_name: "jupyter.widget" });
      if (reply?.content.status === "ok" && Object.hasOwn(reply.content.comms, this.id)) return this.onOpen();
    } catch {
      // The kernel went away while it was being asked.
    }
    this.close();
  }

  private onOpen(): void {
    if (this.open || this.disposed) return;
    this.open = true;
    this.events.opened();
  }

  private close(): void {
    if (this.disposed) return;
    this.dispose();
    this.events.closed();
  }

  private receive(_: unknown, message: KernelMessage.IMessage): void {
    const { comm_id, data } = message.content as {
      comm_id?: string;
      data?: { method?: string; content?: Message };
    };
    if (comm_id !== this.id) return;
    if (message.header.msg_type === "comm_close") return this.close();
    if (data?.method === "custom" && data.content) {
      this.onOpen();
      this.events.message(data.content);
    }
  }

  private statusChanged(_: unknown, status: Kernel.Status): void {
    if (["restarting", "autorestarting", "terminating", "dead"].includes(status)) this.close();
  }

  private connectionChanged(_: unknown, status: Kernel.ConnectionStatus): void {
    if (status === "connected") return void this.find();
    if (!this.open && status === "connecting") return;
    this.open = false;
    this.events.broken();
  }

  private kernelChanged(_: unknown, { oldValue }: { oldValue: unknown }): void {
    if (oldValue) this.close();
  }
}
