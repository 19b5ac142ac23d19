-- One slice of a site's posts, in the form that `stackowl import` reads.
--
-- 1. Open https://data.stackexchange.com, choose the site, and paste this into a new query.
-- 2. Run it with Since and Until, such as 2025-01-01 and 2025-02-01, and download the CSV.
-- 3. Go on with the next slice, whose Since is this one's Until, and import every file.
--
-- A slice holds the questions asked in it, with all their answers. The Data Explorer cuts a result off at
-- 50,000 rows, so a slice that is too large gives a message instead of an incomplete file.

DECLARE @since datetime = '##Since##';
DECLARE @until datetime = '##Until##';

CREATE TABLE #slice (Id int PRIMARY KEY);

INSERT INTO #slice
SELECT Id FROM Posts
WHERE PostTypeId = 1 AND CreationDate >= @since AND CreationDate < @until;

INSERT INTO #slice
SELECT answer.Id FROM Posts AS answer JOIN #slice AS question ON question.Id = answer.ParentId
WHERE answer.PostTypeId = 2;

IF (SELECT COUNT(*) FROM #slice) > 50000
  SELECT COUNT(*) AS [Over 50,000 rows: choose an earlier Until] FROM #slice;
ELSE
  SELECT Posts.Id, PostTypeId, ParentId, AcceptedAnswerId, Posts.CreationDate, Score, OwnerUserId,
    COALESCE(Users.DisplayName, OwnerDisplayName) AS OwnerDisplayName, AnswerCount, ClosedDate, Title, Tags, Body
  FROM Posts
  JOIN #slice AS slice ON slice.Id = Posts.Id
  LEFT JOIN Users ON Users.Id = Posts.OwnerUserId
  ORDER BY Posts.Id;
