/** A progress callback: `completedCount` of `totalCount` units of the step named `stage` are complete. */
export type Progress = (stage: string, completedCount: number, totalCount: number) => void;
