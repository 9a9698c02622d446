;;; Rewrites a term by rules that make it grow, so that each version is built while the last is alive.

(define (rewrite term)
  (cond ((not (pair? term)) (if (even? term) (list 'plus (quotient term 2) (+ term 1)) (+ term 1)))
        ((eq? (car term) 'plus) (list 'times (rewrite (cadr term)) (rewrite (caddr term))))
        (else (list 'plus (rewrite (caddr term)) (rewrite (cadr term))))))

(define (size term) (if (pair? term) (+ (size (cadr term)) (size (caddr term))) 1))

(define (grow term) (if (> (size term) 500000) term (grow (rewrite term))))

(do ((seed 1000 (+ seed 1)) (total 0 (+ total (size (grow seed)))))
    ((= seed 1006) (display total) (newline)))
