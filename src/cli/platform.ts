const MIN_NODE_VERSION = 26;
/** The minimum that better-sqlite3's bundled binary requires. ONNX Runtime's minimum is lower. */
const MIN_GLIBC_VERSION = '2.34';
/** The `platform-arch` pairs for which both onnxruntime-node and better-sqlite3 bundle a binary. */
const SUPPORTED_TARGETS = ['linux-x64', 'linux-arm64', 'darwin-arm64', 'win32-x64', 'win32-arm64'];
const SUPPORTED_PLATFORMS = `Linux (x64 or arm64, with glibc ${MIN_GLIBC_VERSION} or later), macOS on Apple silicon, or Windows (x64 or arm64)`;

/** Returns why this process cannot run stackowl, or undefined if it can. Older versions of Node must parse this file. */
export function findPlatformError(): string | undefined {
  const { platform, arch, versions } = process;
  if (Number.parseInt(versions.node, 10) < MIN_NODE_VERSION) {
    return `Node.js ${MIN_NODE_VERSION} or later is required, and this is ${versions.node}. Get it from https://nodejs.org`;
  }
  const formatError = (actualPlatform: string): string =>
    `${SUPPORTED_PLATFORMS} is required, and this is ${actualPlatform}.`;
  if (!SUPPORTED_TARGETS.includes(`${platform}-${arch}`)) return formatError(`${platform} on ${arch}`);
  if (platform !== 'linux') return undefined;

  const glibcVersion = getGlibcVersion();
  if (glibcVersion === undefined) return formatError('Linux without glibc, such as Alpine');
  const [major = 0, minor = 0] = glibcVersion.split('.').map(Number);
  const [minMajor = 0, minMinor = 0] = MIN_GLIBC_VERSION.split('.').map(Number);
  return (major - minMajor || minor - minMinor) < 0 ? formatError(`Linux with glibc ${glibcVersion}`) : undefined;
}

function getGlibcVersion(): string | undefined {
  // Otherwise the report does a reverse DNS lookup for each open socket.
  Object.assign(process.report, { excludeNetwork: true });
  return (process.report.getReport() as { header: { glibcVersionRuntime?: string } }).header.glibcVersionRuntime;
}
