// By default a module's id is a hash of its absolute path, and the build would differ from one clone to the next.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural" } };
