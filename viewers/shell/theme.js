// Follows the system's light or dark theme. It is no module, so that it runs before the first paint.
{
  const darkScreen = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => (document.documentElement.dataset.theme = darkScreen.matches ? "dark" : "light");
  darkScreen.addEventListener("change", follow);
  follow();
}
