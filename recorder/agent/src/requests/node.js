// Tells the agent which request each callback of this thread's event loop works for. node.rs runs
// it in the recorded program, so it leaves nothing global, and no error gets out of it.
try {
  const load = (name) => process.getBuiltinModule?.(name) ?? process.mainModule.require(name);
  const { createHook, executionAsyncResource } = load('node:async_hooks');
  const { readSync } = load('node:fs');
  const requests = load('node:diagnostics_channel').channel('http.server.request.start');

  const DESCRIPTOR = 0x7ffffff0;
  const [BEGIN_CALLBACK, CONTINUE, BEGIN_REQUEST, BEGIN_SOCKET_CALLBACK] = [0, 1, 2, 3];
  // These outlive the request that made them, and then serve others.
  const SHARED = /^(TCP|PIPE|TLS|UDP|TTY|SIGNAL)(SERVER)?WRAP$|^(MESSAGEPORT|WORKER|HTTP2SESSION|HTTPINCOMINGMESSAGE)$/;

  // An owner is a request, an exchange whose reply is being handled, or 0. The agent numbers them.
  let owner = 0;
  let reported = 0;
  const outerOwners = [];
  const message = new Float64Array(2);

  // A base class that returns its argument lets a private field be put on any object, unseen.
  class Identity {
    constructor(object) {
      return object;
    }
  }
  class Owned extends Identity {
    #owner = 0;
    #continues = false;

    static mark(resource, continues) {
      if (!(#owner in resource)) new Owned(resource);
      resource.#owner = owner;
      resource.#continues = continues;
    }

    static enter(resource, isNested) {
      if (#owner in resource) {
        if (isNested || resource.#continues) resume(resource.#owner);
        else ask(BEGIN_CALLBACK, resource.#owner);
      } else if (!isNested) {
        const { fd } = resource;
        if (typeof fd === 'number') ask(BEGIN_SOCKET_CALLBACK, fd);
        else ask(BEGIN_CALLBACK, 0);
      }
    }
  }

  const ask = (question, argument) => {
    message[0] = question;
    message[1] = argument;
    if (readSync(DESCRIPTOR, message, 0, message.byteLength, null) === 0) stop();
    owner = reported = message[0];
  };
  const resume = (next) => {
    owner = next;
    if (owner !== reported) ask(CONTINUE, owner);
  };
  const guarded = (hook) => (a, b, c, d) => {
    try {
      hook(a, b, c, d);
    } catch {
      stop();
    }
  };

  // With any hook on, Node.js puts two ids on each promise, and `console.log` would print them.
  const HIDDEN = { enumerable: false };
  let idKeys;
  const hideIds = (promise) => {
    idKeys ??= Object.getOwnPropertySymbols(promise).filter((key) => /async_id_symbol$/.test(key.description));
    for (const key of idKeys) Reflect.defineProperty(promise, key, HIDDEN);
  };

  const hooks = createHook({
    init: guarded((id, type, trigger, resource) => {
      if (type === 'PROMISE') hideIds(resource);
      const continues = type === 'PROMISE' || type === 'TickObject' || type === 'Microtask';
      if (continues || !SHARED.test(type)) Owned.mark(resource, continues);
    }),
    before: guarded(() => Owned.enter(executionAsyncResource(), outerOwners.push(owner) > 1)),
    after: guarded(() => {
      const outer = outerOwners.pop() ?? 0;
      if (outerOwners.length > 0) resume(outer);
    }),
  });
  const onRequest = guarded(({ socket }) => {
    ask(BEGIN_REQUEST, socket?._handle?.fd ?? -1);
    // The parser hands over the request's body in later callbacks of the same resource.
    Owned.mark(executionAsyncResource(), false);
  });
  const stop = () => {
    hooks.disable();
    requests.unsubscribe(onRequest);
  };
  requests.subscribe(onRequest);
  hooks.enable();
} catch {
  // This version lacks one of the interfaces, and the work of its concurrent requests stays unknown.
}
//# sourceURL=node:stackglass/requests
