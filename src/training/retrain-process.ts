// The child process that daemon/retrain.ts forks. It retrains one site, sends the result over IPC, and exits.
import { Store } from '../store/store.ts';
import { retrainSite } from './promote.ts';

const [databaseFile, modelsDirectory, site] = process.argv.slice(2) as [string, string, string];

// Exit with the parent, so that no orphan process keeps training.
process.on('disconnect', () => process.exit());
if (!process.connected) process.exit();

const store = new Store(databaseFile);
const result = await retrainSite(store, { modelsDirectory }, site).catch((error: Error) => ({
  failure: error.message,
}));
store.close();
process.send!(result, () => process.exit());
